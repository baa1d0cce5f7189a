"""Renders the files in templates/, with the filters and helpers that they share."""

from pathlib import Path

import jinja2

from ..analysis.rates import describe_rate
from ..words import counted
from . import changes, markdown, notes
from .names import companion_name

FOLDER = Path(__file__).parents[1] / "templates"
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FOLDER),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.globals |= {"companion_name": companion_name, "notes": notes, "changes": changes}
_TEMPLATES.filters |= {
    "text": markdown.text,
    "code": markdown.code,
    "table_code": markdown.table_code,
    "counted": counted,
    "moment": "{:%Y-%m-%d %H:%M} UTC".format,
    "row_name": notes.row_name,
    "describe_rate": describe_rate,
}


def render(template: str, /, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
