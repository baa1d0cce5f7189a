"""Hides credentials from builds and workers, and removes them and local paths from stored text."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

NOTIFY_VARIABLE = "NIGHTBENCH_NOTIFY"

_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRETS?|PASSWORD|PASSWD|PASS|PAT|CREDENTIALS?|AUTH|KEY|APIKEY|ASKPASS)(_|$)|(PASSWORD|TOKEN)$|WEBHOOK|SLACK|DISCORD",
    re.IGNORECASE,
)
_HIDDEN = ("AWS_", "PREFECT_", "APPRISE_", "NIGHTBENCH_", "SSH_", "GIT_CONFIG", "GIT_SSH", "ACTIONS_")
_URL_USER = re.compile(r"(?<=://)([^/\s:]+:(?!\d+/)\S+|[^/\s]+)@")
_URL_QUERY = re.compile(r"(://[^\s?]+\?)[^\s'\"]+")
_ABSOLUTE_PATH = re.compile(r"(?:(?<=-[IL])|(?<![\w.>/)\]~-]))/(?:[\w.@+~=-]+/)+(?=[\w.@+~=-])")
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_SHORTEST_SECRET = 8


def child_environment(passed: Collection[str] = ()) -> dict[str, str]:
    """This process's environment without push, S3, Prefect or notification credentials."""
    return {
        name: value
        for name, value in os.environ.items()
        if name in passed
        or not (name.startswith(_HIDDEN) or _SECRET_NAME.search(name) or _URL_USER.search(value))
    }


def without_credentials(text: str) -> str:
    for url in os.environ.get(NOTIFY_VARIABLE, "").split():
        text = text.replace(url, "***")
    text = _URL_QUERY.sub(r"\1***", _URL_USER.sub("", text))
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name) and len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, "***")
    return _TERMINAL_CODES.sub("", text)


def publishable(text: str, places: Mapping[Path, str]) -> str:
    """Remove credentials, replace each of `places` by its name, and cut other paths to the file's name."""
    text = without_credentials(text).replace("file:///", "/")
    for place in sorted(places, key=lambda path: -len(str(path))):
        if place != place.parent:
            text = re.sub(rf"(?<![\w.-]){re.escape(str(place))}(?![\w-])", f"<{places[place]}>", text)
    return _ABSOLUTE_PATH.sub(".../", text)
