"""Messages that outlast a receiver's outage and a kill."""

import signal
import sys

import pytest
from nights import attempt, store_night
from projects import Inbox, benchmark, cli

from nightbench.publish import outbox
from nightbench.records import Message
from nightbench.store.store import Store

KILLED_ONCE_STORED = """
import os, sys, nightbench.cli
def die(event, arguments):
    if event == "os.rename" and "/ledgers/" in str(arguments[1]): os.kill(os.getpid(), 9)
sys.addaudithook(die)
nightbench.cli.main()
"""


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "results")


def test_each_recipient_gets_each_message_once_and_in_order(store, inbox, monkeypatch):
    with Inbox() as other:
        monkeypatch.setenv("NIGHTBENCH_NOTIFY", f"{inbox.url} {other.url}")
        other.down = True
        for title in ("first", "second"):
            outbox.post(store, Message(title=title, lines=["line"]))
            outbox.flush(store)
        assert inbox.read() == ["first\nline", "second\nline"] and not other.read()
        other.down = False
        outbox.flush(store)
        assert other.read() == ["first\nline", "second\nline"] and not inbox.read() and not store.messages()


def test_a_message_waits_for_its_run_and_a_resumed_run_replaces_it(store, inbox):
    for title in ("before the kill", "after it"):
        outbox.post(store, Message(title=title, lines=["line"], run_ids=["20260101T000000Z-abcdef"]))
        outbox.flush(store)
    assert not inbox.read()
    store_night(store, [attempt()], run_id="20260101T000000Z-abcdef")
    outbox.flush(store)
    assert inbox.read() == ["after it\nline"]


def test_nothing_is_kept_where_nobody_is_to_be_told(store):
    outbox.post(store, Message(title="title", lines=["line"]))
    assert not store.messages()


@pytest.mark.parametrize(
    ("settings", "link"),
    [
        (
            'url = "git@github.com:team/docs.git"',
            "https://github.com/team/docs/blob/baselines/baselines/h100.md",
        ),
        (
            'url = "https://me:pw@gitlab.example.com/a/b"\nsection_of = "a b.md"',
            "https://gitlab.example.com/a/b/blob/baselines/a%20b.md",
        ),
        ('url = "git@git.example.com:team/docs.git"', None),
        ('link = "https://example.com/bench"', "https://example.com/bench"),
    ],
)
def test_a_message_links_to_the_page_where_its_address_is_known(project, settings, link):
    assert outbox.link_to_pages(project.configure(f"[publish]\n{settings}"), ["H100"]) == link


@pytest.mark.usefixtures("prefect")
@pytest.mark.parametrize("mishap", ["503", "kill"])
def test_the_next_run_sends_what_the_last_could_not(project, inbox, mishap):
    project.configure('[rerun]\ntimes = 0\n[publish]\nlink = "https://example.com/bench"')
    project.repo.commit({"bench/b.py": benchmark(ours="x = x + 1")})
    if mishap == "kill":
        cli(project.folder, "run", code=-signal.SIGKILL, program=[sys.executable, "-c", KILLED_ONCE_STORED])
    else:
        inbox.down = True
        assert "stays in the store's outbox" in project.cli("run", code=1).stderr
        inbox.down = False
    assert not inbox.read()

    project.repo.commit({"bench/b.py": benchmark()})
    project.cli("run")

    (message,) = inbox.read()
    assert "wrong: double n1 ours" in message and message.endswith("https://example.com/bench")
    assert not list(project.folder.glob("results/outbox/*"))


def test_a_failure_that_nobody_heard_of_is_kept(project, inbox, monkeypatch):
    monkeypatch.chdir(project.folder)
    store_night(store := Store(project.folder / "results"), [attempt()])
    inbox.down = True
    outbox.tell_of_failure("the disk is on fire")
    inbox.down = False
    project.cli("publish")
    assert ["the disk is on fire" in message for message in inbox.read()] == [True] and not store.messages()


def test_publish_sends_what_waits_even_if_the_push_fails(project, inbox):
    project.configure('[publish]\nurl = "../absent.git"')
    store_night(store := Store(project.folder / "results"), [attempt()])
    outbox.post(store, Message(title="title", lines=["line"]))
    project.cli("publish", code=3)
    assert inbox.read() == ["title\nline"]
