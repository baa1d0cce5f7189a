"""Narrows a commit graph down to the first bad commit, without git or measuring."""

from collections.abc import Mapping, Sequence


class Suspects:
    def __init__(self, parents: Mapping[str, Sequence[str]]) -> None:
        """`parents` has each suspect after its ancestors. The last is bad, and descends from all."""
        self._commits = list(parents)
        # Sets of commits are bits of an integer, which keeps a range of many thousands quick.
        self._own = {commit: 1 << index for index, commit in enumerate(parents)}
        self._ancestry: dict[str, int] = {}  # itself included
        for commit, its_parents in parents.items():
            self._ancestry[commit] = self._own[commit]
            for parent in its_parents:
                self._ancestry[commit] |= self._ancestry.get(parent, 0)
        self._left = self._ancestry[self._commits[-1]]
        self._skipped: set[str] = set()

    @property
    def suspects(self) -> list[str]:
        """Oldest first. The last is known to be bad."""
        return [commit for commit in self._commits if self._left & self._own[commit]]

    def next_commit(self) -> str | None:
        """The one that halves the suspects best, or None if none is left to test."""
        suspects = self.suspects
        behind = {commit: (self._ancestry[commit] & self._left).bit_count() for commit in suspects}
        # Broken commits come in stretches, so it keeps as far from them as from the ends.
        avoided = {0, len(suspects), *(behind[commit] for commit in self._skipped.intersection(suspects))}
        untested = (commit for commit in suspects[:-1] if commit not in self._skipped)
        return max(untested, key=lambda c: min(abs(behind[c] - mark) for mark in avoided), default=None)

    def learn(self, commit: str, bad: bool | None) -> None:
        """Record whether a commit is bad. None means that it cannot be tested."""
        if bad is None:
            self._skipped.add(commit)
        else:
            self._left &= self._ancestry[commit] if bad else ~self._ancestry[commit]
