"""Runs any command that prints its measurements as JSON."""

import os
import shlex
import subprocess
import sys
import threading
from collections import defaultdict, deque
from typing import IO

from ...errors import NightbenchError
from ...records import Status
from ...reported import json_output
from ...reported.figures import ALONE, Figure, with_impls
from ...reported.names import matches
from ...units import EXAMPLES, as_meant, unit_named
from .self_timed import Entry, RowKey, SelfTimedDefinition

_Printed = dict[tuple[RowKey, str, bool], Figure]  # by row, implementation, and whether it is memory
_STDERR_WAIT_S = 1.0


def definition_of(entry: Entry) -> SelfTimedDefinition:
    """It is one kernel, however many the command measures, since each kernel would run all of it again."""
    runs = [_run(entry)]
    turns: dict[tuple[RowKey, str], int] = {}

    def speed(row: RowKey, impl: str) -> Figure | None:
        # One run of the command serves every row once. A row that is asked for again takes another.
        turn = turns[row, impl] = turns.get((row, impl), -1) + 1
        if turn == len(runs):
            runs.append(_run(entry))
        return runs[turn].get((row, impl, False))

    def memory(row: RowKey, impl: str) -> Figure | None:
        return runs[turns[row, impl]].get((row, impl, True))

    timed = [(row, impl, figure) for (row, impl, is_memory), figure in runs[0].items() if not is_memory]
    if not timed:
        raise NightbenchError("the command printed only memory, which is stored beside a time or a rate")
    impls: dict[tuple[str | None, str], dict[str, None]] = defaultdict(dict)
    for (_, mode), impl, figure in timed:
        impls[figure.kernel, mode][impl] = None
    # A config stands for its parameters, as it does in history.
    configs = {row[0]: {} if f.config else f.params | f.settings for row, _, f in timed}
    # Lines with a config are expected of every implementation. Other tools may give each its own sizes.
    rows = {
        row: [impl for impl in impls[figure.kernel, row[1]] if figure.config or (row, impl, False) in runs[0]]
        for row, _, figure in timed
    }
    definition = SelfTimedDefinition(entry.name, configs, entry=entry, rows=rows, speed=speed, memory=memory)
    definition.assign_roles([impl for _, impl, figure in timed if figure.impl is None], _run)
    if len(timed) < len(runs[0]):
        definition.show_memory()
    return definition


def _run(entry: Entry) -> _Printed:
    try:
        figures = with_impls(json_output.figures_of(_output_of(entry)), entry.candidate)
    except json_output.Unreadable as error:
        raise NightbenchError(f"line {error.line} of the command's output: {error}") from None
    if not figures:
        raise NightbenchError(
            f"the command printed no line such as {json_output.EXAMPLE}, and no other JSON with results"
        )
    entry.require_match("reports", [figure.kernel or entry.name for figure in figures])
    figures = [figure for figure in figures if matches(figure.kernel or entry.name, entry.reports)]
    entry.require_match("lines", [figure.impl or ALONE for figure in figures])
    printed: _Printed = {}
    for kernel in dict.fromkeys(figure.kernel for figure in figures):
        own = [figure for figure in figures if figure.kernel == kernel]
        modes = entry.modes_of(kernel or entry.name, list({figure.impl or ALONE for figure in own}))
        for figure in (figure for figure in own if matches(figure.impl or ALONE, entry.lines)):
            where, impl = f"line {figure.line} of the command's output", figure.impl or ALONE
            label = "/".join(filter(None, (None if kernel == entry.name else kernel, figure.label)))
            row = (label or "default", figure.mode or modes[impl])
            if kernel not in (None, entry.name):  # It keeps their curves apart on the page.
                figure.settings = figure.settings | {"benchmark": kernel}
            _set_unit(figure, entry, where)
            if printed.setdefault((row, impl, figure.is_memory), figure) is not figure:
                raise NightbenchError(f"{where} repeats the config {row[0]!r} of {impl!r}")
    return printed


def _set_unit(figure: Figure, entry: Entry, where: str) -> None:
    printed = figure.unit and as_meant(figure.unit)
    figure.unit = (entry.memory_unit or printed) if figure.is_memory else (printed or entry.unit)
    if figure.status == Status.OK and not figure.unit:
        key = "memory_unit" if figure.is_memory else "unit"
        raise NightbenchError(f"{where}: it lacks unit; print one, or set {key}")
    if figure.status == Status.OK and not unit_named(figure.unit or ""):
        raise NightbenchError(f"{where}: {figure.unit!r} is not a unit such as {EXAMPLES}")


def _output_of(entry: Entry) -> str:
    command = f"{str(entry.command).rstrip()} {shlex.join(entry.args)}" if entry.args else str(entry.command)
    pipe, env = subprocess.PIPE, {**os.environ, **entry.env}
    process = subprocess.Popen(
        ["sh", "-c", command], stdout=pipe, stderr=pipe, env=env, encoding="utf-8-sig", errors="replace"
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
