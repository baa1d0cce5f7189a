"""A repo's commit graph, read from its mirror."""

from ..config import Config
from ..errors import UsageError
from ..local.secrets import without_credentials
from .git import git, try_git
from .mirror import Mirror


class Ancestry:
    """Takes only commits that were resolved, and their ancestors."""

    def __init__(self, config: Config, repo: str) -> None:
        self._repo, self._mirror = repo, Mirror(config.location(config.repos[repo].url)).path

    def between(self, good: str, bad: str) -> dict[str, list[str]]:
        """The parents of each commit that descends from `good` and leads to `bad`, ancestors first."""
        options = ("--parents", "--ancestry-path", "--topo-order", "--reverse")
        lines = git(self._mirror, "rev-list", *options, f"{good}..{bad}").splitlines()
        return {commit: parents for commit, *parents in map(str.split, lines)}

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
        return try_git(self._mirror, "merge-base", one, other)

    def subject(self, commit: str) -> str:
        return without_credentials(
            git(self._mirror, "log", "-1", "--no-show-signature", "--format=%s", commit)
        )
