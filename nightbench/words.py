"""Small pieces of sentences."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def joined(parts: Iterable[object], separator: str = " ") -> str:
    """The parts that are there. One that does not apply is given as `condition and text`."""
    return separator.join(map(str, filter(None, parts)))
