"""A repo's commit graph."""

from datetime import UTC, datetime

from ..config import Config
from ..errors import UsageError
from ..local.secrets import without_credentials
from .git import Git
from .repository import open_repo


class Ancestry:
    """Answers only for commits that have been resolved, and their ancestors."""

    def __init__(self, config: Config, repo: str) -> None:
        self._repo, self._path = repo, open_repo(config.url_of(repo)).path

    def between(self, good: str, bad: str) -> dict[str, list[str]]:
        """The parents of each commit that descends from `good` and leads to `bad`, ancestors first."""
        options = {"parents": True, "ancestry_path": True, "topo_order": True, "reverse": True}
        lines = Git(self._path).rev_list(f"{good}..{bad}", **options).splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

    def first_parents(self, oldest: str, newest: str) -> list[tuple[str, datetime]]:
        """`oldest`, and then the commits of the branch itself up to `newest`, each with its time."""
        git, shown = Git(self._path), {"format": "%H %ct"}
        later = git.log(f"{oldest}..{newest}", "--", first_parent=True, reverse=True, **shown).splitlines()
        lines = map(str.split, [git.log(oldest, "--", n=1, **shown), *later])
        return [(commit, datetime.fromtimestamp(int(seconds), UTC)) for commit, seconds in lines]

    def require_order(self, good: str, bad: str) -> None:
        fork, ends = self.fork(good, bad), f"GOOD, {good[:12]}, is no ancestor of BAD, {bad[:12]}"
        if good == bad:
            raise UsageError(f"GOOD and BAD are the same commit of {self._repo}, {good[:12]}")
        if fork == bad:
            raise UsageError(f"in {self._repo}, {ends}, but comes after it; give the older commit first")
        if fork != good:
            hint = f"they part at {fork[:12]}" if fork else "they share no history, or the clone is shallow"
            raise UsageError(f"in {self._repo}, {ends}; {hint}")

    def fork(self, one: str, other: str) -> str | None:
        return Git(self._path, check=False).merge_base(one, other) or None

    def subject(self, commit: str) -> str:
        return without_credentials(Git(self._path).log(commit, n=1, format="%s"))
