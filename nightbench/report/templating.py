"""Where the templates lie, and the settings and filters that they share."""

from pathlib import Path

import jinja2

from . import markdown

FOLDER = Path(__file__).parents[1] / "templates"


def environment() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"text": markdown.text, "code": markdown.code, "table_code": markdown.table_code}
    return templates
