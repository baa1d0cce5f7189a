"""Runs any command that prints a JSON object on a line for each of its measurements."""

import json
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Sequence
from typing import IO

from ...errors import NightbenchError
from .self_timed import Reported, SelfTimedDefinition, speed_unit

_Printed = dict[tuple[str, str], Reported]  # by config and implementation
_EXAMPLE = '{"config": "n1024", "impl": "ours", "time_us": 12.5}'
_STDERR_WAIT_S = 1.0


def definition_of(
    command: str, name: str, candidates: Sequence[str], unit: str | None
) -> SelfTimedDefinition:
    runs = [_run(command, unit)]
    used: dict[tuple[str, str], int] = {}

    def figure(label: str, impl: str) -> Reported | None:
        # One run of the command serves every row once. A row that is asked for again takes another.
        turn = used[label, impl] = used.get((label, impl), -1) + 1
        if turn == len(runs):
            runs.append(_run(command, unit))
        return runs[turn].get((label, impl))

    definition = SelfTimedDefinition(name, {label: {} for label, _ in runs[0]}, figure=figure)
    definition.add_all(dict.fromkeys(impl for _, impl in runs[0]), candidates, _run)
    return definition


def _run(command: str, unit: str | None) -> _Printed:
    printed: _Printed = {}
    for number, text in enumerate(_output_of(command).splitlines(), 1):
        if not text.lstrip().startswith("{"):
            continue
        try:
            key, figure = _parsed(text, unit)
        except ValueError as error:
            raise NightbenchError(f"line {number} of the command's output: {error}") from None
        if key in printed:
            raise NightbenchError(f"line {number} of the command's output repeats {' '.join(key)}")
        printed[key] = figure
    if not printed:
        raise NightbenchError(f"the command printed no line such as {_EXAMPLE}")
    return printed


def _output_of(command: str) -> str:
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        ["sh", "-c", command], stdout=pipe, stderr=pipe, encoding="utf-8-sig", errors="replace"
    )
    assert process.stdout
    last_line: deque[str] = deque(maxlen=1)
    passing_on = threading.Thread(target=_pass_on, args=(process.stderr, last_line), daemon=True)
    passing_on.start()
    with process.stdout:
        output = process.stdout.read()
    code = process.wait()
    passing_on.join(_STDERR_WAIT_S)  # Something that it left in the background may keep the pipe open.
    if code:
        raise NightbenchError(": ".join([f"the command exited with code {code}", *last_line]))
    return output


def _pass_on(errors: IO[str], last_line: deque[str]) -> None:
    """Line by line, so that the log of a command that hangs has them too."""
    with errors:
        for line in errors:
            sys.stderr.write(line)
            if line.strip():
                last_line.append(line.strip())


def _parsed(text: str, unit: str | None) -> tuple[tuple[str, str], Reported]:
    line = {key.casefold(): value for key, value in json.loads(text).items()}
    if "time_us" in line:
        line |= {"value": line["time_us"], "unit": "us"}
    line = ({"unit": unit} if unit else {}) | line
    if missing := [key for key in ("config", "impl", "value", "unit") if key not in line]:
        raise ValueError(f"it lacks {missing[0].replace('value', 'time_us or value')}, as in {_EXAMPLE}")
    if (correct := line.get("correct", True)) not in (True, False):
        raise ValueError(f"correct is true or false, or 1 or 0, and not {correct!r}")
    figure = Reported(line["value"], speed_unit(str(line["unit"])), bool(correct))
    return (str(line["config"]), str(line["impl"])), figure
