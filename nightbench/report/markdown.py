"""Users' text as markdown that shows it literally."""

import re

_SPECIAL = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = {ord("&"): "&amp;", ord("<"): "&lt;", ord(">"): "&gt;"}


def text(value: object) -> str:
    return _SPECIAL.sub(r"\\\g<0>", " ".join(str(value).split())).translate(_ENTITIES)


def code(value: object) -> str:
    content = " ".join(str(value).splitlines())
    fence = "`" * (1 + max(map(len, re.findall("`+", content)), default=0))
    padding = " " if {content[:1], content[-1:]} & {"`", " "} else ""
    return f"{fence}{padding}{content}{padding}{fence}"


def table_code(value: object) -> str:
    """In a table a pipe ends the cell even inside code, unless it is escaped."""
    return code(value).replace("|", r"\|")
