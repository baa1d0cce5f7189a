import os
import signal
import subprocess
import sys

from nightbench.local import caches, home

HOLD = "from nightbench.local import caches; caches.entry('jit', 'old'); input('held\\n')"
KILLED_HALF_WAY = """
import os, sys
from nightbench.local import caches
sys.addaudithook(lambda event, _: event == "os.rmdir" and os.kill(os.getpid(), 9))
caches.prune(0)
"""


def left_by_an_earlier_run(kind, key, used_at):
    """An entry of one megabyte."""
    for name in ("a/data", "b/data"):
        file = home.folder(kind) / key / name
        file.parent.mkdir(parents=True)
        file.write_bytes(bytes(500_000))
    (mark := home.folder(kind) / f"{key}.used").touch()
    os.utime(mark, (used_at, used_at))
    return home.folder(kind) / key


def names():
    return {path.name.partition(".")[0] for path in home.folder("").glob("*/*")}


def test_the_entries_used_longest_ago_go_first_until_the_rest_fit():
    for used_at, (kind, key) in enumerate([("jit", "c"), ("checkouts", "a"), ("mirrors", "d"), ("jit", "b")]):
        left_by_an_earlier_run(kind, key, used_at)
    caches.prune(0.0045)
    assert names() == set("abcd")
    caches.prune(0.0025)
    assert names() == set("bd")


def test_an_entry_stays_while_any_process_uses_it_and_no_longer():
    old, ours = left_by_an_earlier_run("jit", "old", 0), left_by_an_earlier_run("jit", "ours", 1)
    with subprocess.Popen(
        [sys.executable, "-c", HOLD], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as user:
        user.stdout.readline()
        caches.entry("jit", "ours")
        caches.prune(0)
        assert (old / "a/data").exists() and (ours / "a/data").exists()
        user.kill()
    caches.prune(0)
    assert names() == {"ours"}


def test_a_killed_prune_leaves_no_half_of_an_entry_and_the_next_one_finishes_its_work():
    entry = left_by_an_earlier_run("mirrors", "old", 0)
    assert subprocess.run([sys.executable, "-c", KILLED_HALF_WAY]).returncode == -signal.SIGKILL
    assert not entry.exists() and names()
    caches.prune(50)
    assert not names()
