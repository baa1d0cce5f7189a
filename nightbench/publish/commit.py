"""Commits pages to a branch from a private repo. No work tree, index or HEAD of the user's is involved."""

import random
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ..config import Config
from ..config.values import is_remote
from ..errors import NetworkError, NightbenchError, UsageError
from ..local.secrets import plain_url
from ..records import Run
from ..repos.git import (
    Git,
    GitError,
    identity,
    retried,
    settings_of,
    transfer,
)
from .destination import destination_of, fetch_tip, in_private_repo, refuse_checked_out, tips
from .placement import files_to_commit
from .published import Held, OtherHistory, refuse_other_history

_Render = Callable[[], Mapping[str, str]]
_TRIES = 8
_CONTENDED = re.compile("cannot lock ref|failed to lock")


@dataclass(frozen=True)
class Publication:
    repo: str
    branch: str
    files: list[str]
    commit: str
    changed: bool


def publish(config: Config, render: _Render, latest: Run | None, held: Held) -> Publication:
    return retried(lambda: publish_once(config, render, latest, held))


def publish_once(config: Config, render: _Render, latest: Run | None, held: Held) -> Publication:
    """Add one commit on top of the branch, or none if it has these files already. Never forces.

    The pages are rendered after each fetch, so they hold every run that another host has pushed.
    """
    url, branch = destination_of(config), config.publish.branch
    if not config.publish.url and not Path(url).exists():
        Git(config.folder).init(url, bare=True, initial_branch=branch)
    if Git(config.folder, check=False).check_ref_format(ref := f"refs/heads/{branch}", normalize=True) != ref:
        raise UsageError(f"publish.branch: {branch!r} is not a valid branch name")
    message = _message(latest) if latest else "Remove the baselines of forgotten runs"
    try:
        refuse_checked_out(url, branch)
        return in_private_repo(lambda repo: _push(config, repo, url, render, held, message))
    except OtherHistory:
        raise
    except (NightbenchError, OSError) as error:
        kept = "The results are stored, and `nightbench publish` tries again without measuring."
        kind = NetworkError if isinstance(error, NetworkError) else NightbenchError
        raise kind(f"cannot publish to branch {branch} of {plain_url(url)}: {error}\n{kept}") from None


def _message(run: Run) -> str:
    pins = "".join(f"\n{source.name} {source.sha or source.content_hash}" for source in run.sources)
    return f"Update the baselines for {run.device}\n\nRun {run.run_id}{pins}"


def _push(config: Config, repo: Path, url: str, render: _Render, held: Held, message: str) -> Publication:
    branch, ref = config.publish.branch, f"refs/heads/{config.publish.branch}"
    tip, tracked = tips(config, repo, url)
    _adopt_author(config, repo, url)
    for tried in range(_TRIES):
        pages = render()
        refuse_other_history(config, pages, repo, tip or tracked, held)
        files = files_to_commit(config, pages, repo, tip or tracked)
        commit = _commit(repo, tip or tracked, files, message)
        try:
            if commit != tip:
                transfer(repo, "push", url, f"{commit}:{ref}")
            written = [path for path, text in files.items() if text]
            return Publication(plain_url(url), branch, written, commit, commit != tip)
        except GitError as error:
            time.sleep(random.uniform(0, 0.2 * (tried + 1)))
            tip, refused_on = fetch_tip(repo, url, ref), tip
            # The tip has not moved, so the push was refused, unless another push holds the lock.
            if tip == refused_on and (tried == _TRIES - 1 or not _CONTENDED.search(str(error))):
                raise
    raise NightbenchError(f"other pushes overtook ours {_TRIES} times")


def check_destination(config: Config) -> str:
    """Check that the destination answers and a commit can be made, and give its URL. Nothing is pushed."""
    url, ref = destination_of(config), f"refs/heads/{config.publish.branch}"
    refuse_checked_out(url, config.publish.branch)

    def rehearse(repo: Path) -> None:
        if config.publish.url or config.publish.section_of:
            files_to_commit(config, {}, repo, retried(lambda: fetch_tip(repo, url, ref)))
        _adopt_author(config, repo, url)
        _commit(repo, None, {}, "Rehearsal")

    in_private_repo(rehearse)
    return plain_url(url)


def _adopt_author(config: Config, repo: Path, url: str) -> None:
    """Take the name and the signing key that a commit in the user's repo would have."""
    users_repo = config.folder if is_remote(url) else Path(url)
    for key, value in settings_of(users_repo, r"^((user|author|committer|gpg)\.|commit\.gpgsign$)"):
        Git(repo).config("--", key, value)


def _commit(repo: Path, tip: str | None, files: Mapping[str, str | None], message: str) -> str:
    git, written = Git(repo), {path: text for path, text in files.items() if text is not None}
    git.read_tree(tip or "--empty")
    if gone := files.keys() - written.keys():
        git.rm("--", *gone, cached=True, force=True, env={"GIT_LITERAL_PATHSPECS": "1"})
    for place, text in enumerate(written.values()):
        (repo / f"page{place}").write_bytes(text.encode(errors="surrogateescape"))
    blobs = git.hash_object(
        [f"page{place}" for place in range(len(written))], w=True, no_filters=True
    ).split()
    git.update_index(
        [("--cacheinfo", "100644", *entry) for entry in zip(blobs, written, strict=True)], add=True
    )
    tree = git.write_tree()
    if tip and tree == git.rev_parse(f"{tip}^{{tree}}"):
        return tip
    # commit-tree does not read this setting itself. Under the guard, a key's passphrase is not asked for.
    signed = git.config("commit.gpgsign", type="bool", default="false") == "true"
    return Git(repo, guard=signed).commit_tree(tree, p=tip, m=message, gpg_sign=signed, env=identity(repo))
