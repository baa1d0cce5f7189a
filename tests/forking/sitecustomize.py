"""Python imports this as it starts. A command or a worker of a test hands itself to a fork server here.

This process then stands in for the forked one: it passes signals on, and ends the way that one ends.
"""

import os
import sys


def server_for(arguments):
    if arguments[:2] == ["-m", "nightbench"]:
        return "command"
    if arguments and arguments[0].endswith("nightbench/worker/boot.py"):
        return "worker"
    return None


def hand_over(address):
    import contextlib
    import marshal
    import signal
    import socket

    def pass_on(number, _):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)

    # The listing names its own descriptor too, which is closed by then.
    descriptors = [int(n) for n in os.listdir("/proc/self/fd") if os.path.lexists(f"/proc/self/fd/{n}")]  # noqa: PTH208
    server = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    server.connect(address)
    start = (descriptors, sys.orig_argv[1:], dict(os.environ), os.getcwd(), sys.path)  # noqa: PTH109
    socket.send_fds(server, [marshal.dumps(start)], descriptors)
    for descriptor in descriptors[3:]:
        os.close(descriptor)
    pid = int(server.recv(16))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, pass_on)
    code = int(server.recv(16))
    if code < 0:
        with contextlib.suppress(OSError):  # SIGKILL takes no handler.
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    os._exit(code)


if sys.prefix == os.environ.get("FORKED_PREFIX") and (kind := server_for(sys.orig_argv[1:])):
    hand_over(f"{os.environ['FORK_SERVERS']}/{kind}")
