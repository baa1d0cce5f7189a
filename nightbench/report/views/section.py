"""What a view hands to a template."""

from dataclasses import dataclass

from ..cells import Column
from ..plot import Plot


@dataclass(frozen=True)
class Paragraph:
    """A paragraph, and the table that it introduces if there is one."""

    text: str
    columns: list[Column] | None = None


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: list[Paragraph]
    plot: Plot | None = None
