"""Removes credentials and local paths from text that is stored, published, logged or sent."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from .variables import URL_USER, secret_values

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

_URL_QUERY = re.compile(r"(://[^\s?]+\?)[^\s'\"]+")
_ABSOLUTE_PATH = re.compile(r"(?:(?<=-[IL])|(?<![\w.>/)\]~-]))/(?:[\w.@+~=-]+/)+(?=[\w.@+~=-])")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
# A token with no shape of its own, known only by the word before it.
_ANNOUNCED = re.compile(
    r"""(authorization\W{1,5}(?:bearer|basic|token)\ +
        |(?:bearer\ +|(?:token|password|passwd|secret|api[_-]?key)["']?\ ?[ :=]\ ?["']?)
         (?=[a-z._~+/-]*\d)(?=[\d._~+/-]*[a-z])(?=[\w.~+/-]{12})
        )[\w.~+/-]+=*""",
    re.IGNORECASE | re.VERBOSE,
)
_LONG_ENOUGH_FOR_A_TOKEN = re.compile(r"[\w+=-]{20}")
_SHORTEST_INSIDE_A_WORD = 8


def plain_url(url: str) -> str:
    """Without its user, password and query. The environment has no say, so this can key a cache."""
    return _URL_QUERY.sub(r"\1***", URL_USER.sub("", url))


def without_credentials(text: str, *, sure_only: bool = False) -> str:
    """Remove tokens, and put <NAME> for the value of each variable that is not known to be harmless.

    `sure_only` is for text that is compared between runs or hosts: it loses only tokens, and values whose
    variable's name says secret.
    """
    text = _TERMINAL_CODES.sub("", text)
    if values := {v: name for v, name in secret_values(sure_only=sure_only).items() if v in text}:
        patterns = (
            re.escape(value) if len(value) >= _SHORTEST_INSIDE_A_WORD else rf"(?<!\w){re.escape(value)}(?!\w)"
            for value in sorted(values, key=len, reverse=True)
        )
        text = re.sub("|".join(patterns), lambda found: "***" if sure_only else f"<{values[found[0]]}>", text)
    if _LONG_ENOUGH_FOR_A_TOKEN.search(text):
        tokens = (found.secret for found in _scanner().scan(text.encode()) if found.visible)
        for token in sorted(tokens, key=len, reverse=True):
            text = text.replace(token, "***")
    return plain_url(text if sure_only else _ANNOUNCED.sub(r"\1***", text))


@functools.cache
def _scanner() -> "Scanner":
    """It only matches patterns. Nothing here asks it to try a token at its service."""
    from kingfisher_sdk import Scanner  # It takes 0.4 s to load its rules.

    return Scanner(base64=False)


def publishable(text: str, places: Mapping[Path, str], *, sure_only: bool = False) -> str:
    """Remove credentials, replace each of `places` by its name, and cut other paths to the file's name."""
    text = without_credentials(text, sure_only=sure_only).replace("file:///", "/")
    for place in sorted(places, key=lambda path: -len(str(path))):
        if place != place.parent:
            text = re.sub(rf"(?<![\w.-]){re.escape(str(place))}(?![\w-])", f"<{places[place]}>", text)
    return _ABSOLUTE_PATH.sub(".../", text)
