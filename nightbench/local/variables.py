"""Which environment variables builds and workers inherit, and whose values must not be quoted."""

import json
import os
import re
from collections.abc import Collection
from urllib.parse import quote, quote_plus, unquote

NOTIFY_VARIABLE = "NIGHTBENCH_NOTIFY"
URL_USER = re.compile(r"(?<=://)([^/\s:]+:(?!\d+/)\S+|[^/\s]+)@")
PASSED: set[str] = set()  # the config's `pass_env`, whose values are secret whatever their names

_CREDENTIAL = re.compile(
    r"(^|_)(TOKEN|SECRETS?|PASSWORD|PASSWD|PASS|PAT|CREDENTIALS?|AUTH|KEY|APIKEY|ASKPASS)(_|$)"
    r"|(PASSWORD|TOKEN)$|WEBHOOK|SLACK|DISCORD",
    re.IGNORECASE,
)
_OURS = ("AWS_", "PREFECT_", "APPRISE_", "NIGHTBENCH_", "SSH_", "GIT_CONFIG", "GIT_SSH", "ACTIONS_")
_LIKELY_SECRET = re.compile(
    rf"{_CREDENTIAL.pattern}|PASS$|_PWD$|PASSPHRASE|JWT|LICENSE|COOKIE|HEADERS|{NOTIFY_VARIABLE}",
    re.IGNORECASE,
)
_HARMLESS = re.compile(
    r"""_ | (OLD)?PWD | HOME | USER(NAME)? | LOGNAME | HOST(NAME)? | SHELL | (COLOR)?TERM | LANG(UAGE)? | TZ
    | EDITOR | VISUAL | PAGER | DISPLAY | LS_COLORS | DEBIAN_FRONTEND | VIRTUAL_ENV\w* | CC | CXX | MAKE\w+
    | (C|CXX|CPP|LD)FLAGS | PYTHON\w* | AWS_(\w*REGION|ENDPOINT_URL\w*) | PREFECT_\w+
    | (LC|XDG|CONDA|CUDA|CUDNN|CUBLAS|NV|NVCC|NVIDIA|NCCL|TRITON|TORCH\w*?|PYTORCH|PYTEST|OMP|MKL|RUNNER)_\w+
    | GITHUB_(REPOSITORY\w*|WORKFLOW|JOB|ACTOR|EVENT_NAME|SERVER_URL) | CI_(COMMIT|PROJECT|SERVER)_\w+
    | \w+_(VERSION|SHA|COMMIT|REVISION|BRANCH|REF|REF_NAME) | (?i:\w+_proxy)""",
    re.VERBOSE,
)
_SHORTEST_SECRET = 4
_SWITCHES = ("true", "false", "none", "enabled", "disabled", "default")
_PASSWORD = re.compile(r"(?:^|://)[^/\s:@]*:([^/\s]+)@|^[\w.-]+:(?!//)(\S+)$")
_RANDOM_PART = re.compile(r"(?<![\w.+-])(?=[\w.+-]*\d)(?=[\w.+-]*[A-Za-z])[\w.+-]{10,}")


def child_environment(passed: Collection[str] = ()) -> dict[str, str]:
    """This process's environment without push, S3, Prefect or notification credentials."""
    return {name: value for name, value in os.environ.items() if name in passed or not _withheld(name, value)}


def _withheld(name: str, value: str) -> bool:
    if name.startswith(_OURS) or _CREDENTIAL.search(name) or URL_USER.search(value):
        return True
    return bool(_LIKELY_SECRET.search(name)) and not _is_setting(value)


def _is_setting(value: str) -> bool:
    """Such as the 1 of CACHE_BYPASS or the path in LM_LICENSE_FILE, whose names look like a secret's."""
    return len(value) < _SHORTEST_SECRET or value.lower() in _SWITCHES or _is_path(value)


def secret_values(*, sure_only: bool = False) -> dict[str, str]:
    """Each text that could give a secret away, with the name of its variable."""
    found: dict[str, str] = {}
    for name, value in os.environ.items():
        if _LIKELY_SECRET.search(name) or (name in PASSED and not sure_only):
            shortest = 8 if sure_only else _SHORTEST_SECRET
        elif sure_only or _HARMLESS.fullmatch(name):
            continue
        else:
            shortest = 6  # Shorter values, such as 1, auto or 4096, turn up in any text.
        if not _is_path(value):
            forms = (
                form for form in _forms(value) if len(form) >= shortest and form.lower() not in _SWITCHES
            )
            found |= dict.fromkeys(forms, name)
    return found


def _is_path(value: str) -> bool:
    return value.startswith("/") and any(map(os.path.lexists, value.split(os.pathsep)))


def _forms(value: str) -> set[str]:
    """The value and its telling parts, each also as Python, JSON and URLs quote it."""
    parts = {value.strip(), *map(str.strip, value.splitlines()), *_RANDOM_PART.findall(value)}
    parts |= {word for word in value.split() if "://" in word}
    parts |= {unquote(in_url or alone) for in_url, alone in _PASSWORD.findall(value)}
    return {
        form
        for part in parts
        for raw in [os.fsencode(part)]
        for form in (part, repr(part)[1:-1], json.dumps(part)[1:-1], quote(raw, safe=""), quote_plus(raw))
    }
