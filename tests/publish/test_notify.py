import logging
import re
import socket

import pytest
from apprise.plugins.custom_json import NotifyJSON
from nights import attempt, store_night, thrice

from nightbench.analysis import night
from nightbench.errors import UsageError
from nightbench.publish import notify
from nightbench.records import Source
from nightbench.report.alerts import alerts
from nightbench.store.store import Store

SLOW = {"theirs": 100, "ours": 120}


def test_only_a_new_regression_a_wrong_result_and_an_incomplete_run_raise_an_alert(tmp_path):
    nights = [
        ([attempt(times={"theirs": 100, "peer": "error", "ours": 100})], None),
        (thrice(times=SLOW), "regressed: double n1 ours: 20.0% slower"),
        (thrice(times=SLOW), None),
        (thrice(times={"theirs": 70, "ours": 120}), None),
        ([attempt(times={"theirs": 100, "ours": "wrong"})], "wrong: double n1 ours: cause of wrong"),
        ([attempt(times={"theirs": 100, "ours": "timeout"})], "timeout: double n1 ours"),
        ([attempt(times={"theirs": 100, "ours": "skipped"})], "incomplete: no candidate was timed"),
    ]
    for index, (attempts, expected) in enumerate(nights):
        run, found = store_night(Store(tmp_path), attempts, sources=[Source(name="mine", sha=str(index))])
        results = list(found.values())
        lines = [line for line in alerts(run, results) if not line.startswith("skipped: ")]
        assert [line.startswith(expected) for line in lines] == [True] * bool(expected)
        assert bool(night.exit_code(run, results)) == bool(expected)


def test_a_dead_a_refusing_and_a_malformed_url_stop_no_other_and_reach_no_log(inbox, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        dead = f"json://127.0.0.1:{deaf.getsockname()[1]}/{inbox.SECRET}"
        monkeypatch.setenv("NIGHTBENCH_NOTIFY", f"{dead} {inbox.url}x\nnonsense://{inbox.SECRET} {inbox.url}")
        notify.send("title", [f"it said {dead}"])
    assert inbox.read() == ["title\nit said <NIGHTBENCH_NOTIFY>"]
    assert [f"URL {place} of" in caplog.text for place in (1, 2, 3, 4)] == [True, True, True, False]
    assert inbox.SECRET not in caplog.text


@pytest.mark.parametrize(
    "bad", ["s3cr3t", "nonsense://s3cr3t", "json://", "{good},nonsense://s3cr3t", "json://[s3cr3t"]
)
def test_a_malformed_url_is_refused_by_its_place(inbox, monkeypatch, bad):
    monkeypatch.setenv("NIGHTBENCH_NOTIFY", f"{inbox.url} {bad.format(good=inbox.url)}")
    with pytest.raises(UsageError, match=r"^URL 2 of NIGHTBENCH_NOTIFY is not one that Apprise can use$"):
        notify.check_urls()
    assert not inbox.read()


def test_users_text_stays_text(inbox, monkeypatch):
    monkeypatch.setenv(
        "NIGHTBENCH_NOTIFY", f"{inbox.url} {inbox.url}?format=html {inbox.url}?format=markdown"
    )
    notify.send("title", ["<script>[a](b)\\n {body}\nregressed: @everyone <!channel>\x1b[31m"])
    text, html, markdown = inbox.read()
    assert text == "title\n<script>[a](b)\\n {body} regressed: @\u200beveryone <\u200b!channel>"
    assert "<script>" not in html and "[a](b)" not in markdown


def test_a_night_of_many_long_failures_fits_a_chat_message_and_keeps_each_error(inbox):
    notify.send("title", [f"row {index}: {'noise ' * 999}the cause" for index in range(300)])
    (message,) = inbox.read()
    assert len(message) < 2000 and message.count("the cause") == 3 and message.endswith("\nand 297 more")


def test_sending_tells_who_took_the_message_and_a_second_try_skips_them(inbox, monkeypatch):
    monkeypatch.setenv("NIGHTBENCH_NOTIFY", f"{inbox.url}x {inbox.url}")
    delivered = notify.send("title", ["line"])
    assert delivered == {notify.recipients()[1]} and inbox.SECRET not in str(delivered)
    assert notify.send("title", ["line"], skip=delivered) == set()
    assert inbox.read() == ["title\nline"]


@pytest.mark.parametrize("limit", [160, 500, 1024])
def test_a_message_fits_the_services_own_limit_and_keeps_its_link(inbox, monkeypatch, limit):
    monkeypatch.setattr(NotifyJSON, "body_maxlen", limit)
    notify.send(
        "title",
        [f"row {index}: {'noise ' * 99}the cause" for index in range(9)],
        link="http://localhost/page",
    )
    notify.send("title", ["<" * 400])
    monkeypatch.setenv("NIGHTBENCH_NOTIFY", f"{inbox.url}?format=html")
    notify.send("title", ["<" * 400])
    messages = inbox.read()
    assert [len(message.removeprefix("title\n")) <= limit for message in messages] == [True] * 3
    assert re.fullmatch(r"(?s)title\nrow 0: .*the cause\nand \d more\nhttp://localhost/page", messages[0])
