"""Small pieces of sentences."""

from collections.abc import Iterable


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def and_more(count: int) -> str:
    """What follows a list that leaves out so many, if any."""
    return f" and {count} more" if count > 0 else ""


def joined(parts: Iterable[object], separator: str = " ") -> str:
    """The parts that are there. One that does not apply is given as `condition and text`."""
    return separator.join(map(str, filter(None, parts)))
