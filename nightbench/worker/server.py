"""Answers the host's requests, one JSON line each, on a socket that user code does not print to."""

import contextlib
import faulthandler
import gc
import json
import os
import signal
import socket
import sys
import traceback
from typing import Any

from ..errors import UsageError
from . import current_impl, lfs


def serve(socket_descriptor: int, impl_descriptor: int) -> None:
    # A crash leaves its stack in the log, and so does a hang, when the host signals before it kills.
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    for descriptor in (socket_descriptor, impl_descriptor):
        os.set_inheritable(descriptor, False)
    current_impl.report_to(impl_descriptor)
    channel = socket.socket(fileno=socket_descriptor)
    requests = map(json.loads, channel.makefile("rb"))
    settings = next(requests)
    if cores := settings.pop("cores"):
        os.sched_setaffinity(0, cores)  # Before torch counts them.

    gc.disable()  # Looking for garbage among torch's new objects would take a fifth of its import.
    from .commands import Commands
    from .failures import reason_for, status_for

    gc.freeze()
    gc.enable()
    lfs.refuse_to_open(settings.pop("lfs_missing"))
    commands = Commands(**settings)
    for request in requests:
        current_impl.report(None)
        reply: dict[str, Any]
        try:
            reply = {"value": getattr(commands, request.pop("command"))(**request)}
        except (Exception, SystemExit) as error:
            traceback.print_exception(error)
            reply = {
                "status": status_for(error),
                "reason": reason_for(error),
                "usage": isinstance(error, UsageError),
            }
        with contextlib.suppress(ValueError):  # User code may have closed it.
            sys.stdout.flush()
        channel.sendall(json.dumps(reply).encode() + b"\n")
