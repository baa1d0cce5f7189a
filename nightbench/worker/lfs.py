"""Keeps a benchmark from reading a Git LFS pointer in the place of its file."""

import os
import sys
from typing import Any

from ..errors import NightbenchError


def refuse_to_open(files: list[str]) -> None:
    names = {os.path.realpath(file): file for file in files}

    def on_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        if file := names.get(os.path.realpath(os.fsdecode(arguments[0]))):
            raise NightbenchError(f"{file} is in Git LFS and was not fetched; see `git lfs pull`")

    if files:  # A hook costs a little on every event, and cannot be removed.
        sys.addaudithook(on_event)
