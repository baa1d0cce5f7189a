"""What goes missing is told once, and listed until it is back or accepted."""

import pytest

from nightbench.analysis import decisions

UNCHECKED = {"outcomes": {"ours": {"checked_against": None}}}
LOSSES = {
    "gone": {"ours": None},
    "skipped": {"ours": "skipped"},
    "lost baseline": {"theirs": "error"},
}


def accept(night):
    return decisions.accept(night.store, None, "we know", lambda row: row.config == "n1")


@pytest.mark.parametrize(("kind", "loss"), [*LOSSES.items(), ("lost baseline", {"theirs": None})])
def test_it_is_told_once_and_listed_until_it_is_back(night, kind, loss):
    night()
    lost = night(**loss)
    assert lost.code == 0 and [line.partition(":")[0] for line in lost.message] == [kind]
    assert f"**{kind}**" in night.page("What changed")
    assert not any(night(**loss).message for _ in range(7))
    assert f"**{kind}**" in night.page("Still open") and lost.run.run_id in night.page("Still open")
    assert night().outcome == ("same", 0, False) and "Still open" not in night.page()


@pytest.mark.parametrize("loss", LOSSES.values())
def test_once_accepted_it_is_no_longer_expected(night, loss):
    night(), night(**loss), accept(night)
    assert not night(**loss).message and "Still open" not in night.page()


def test_what_never_ran_is_not_missed(night):
    assert not night(theirs="skipped", **UNCHECKED).message and not night(theirs="error").message


def test_a_candidate_that_cannot_be_checked_makes_the_run_incomplete_and_teaches_nothing(night):
    night()
    first, second = (night(1, "error", **UNCHECKED) for _ in range(2))
    assert (first.outcome, second.outcome) == (("unsure", 3, True), ("unsure", 3, False))
    assert "unchecked: double n1 ours: theirs ended in error" in first.message
    assert "could not be checked" in night.page("What failed")
    assert night().outcome == ("same", 0, False)


def test_an_unchecked_first_night_starts_no_history(night):
    assert night(1, "error", **UNCHECKED).code == 3 and night().outcome == ("new", 0, False)


def test_an_unchecked_candidate_can_still_regress(night):
    night()
    assert night(300, "error", **UNCHECKED).outcome == ("regressed", 1, True)


@pytest.mark.parametrize(("status", "code"), [("wrong", 1), ("oom", 3)])
def test_an_accepted_failure_is_known_until_it_changes(night, status, code):
    def failing(reason):
        return night(status, outcomes={"ours": {"reason": reason}}).outcome[1:]

    night()
    assert [failing("12 elements are off by 0.3"), failing("9 elements are off by 1e-02")] == [
        (code, True)
    ] * 2
    accept(night)
    assert 'accepted: "we know"' in night.page("Known") and "`n1`" not in night.page("What failed")
    assert failing("130 elements are off by 2.5") == (0, False) and "we know" in night.page("Known")
    assert failing("it has another shape") == (code, True) and "## Known" not in night.page()


def test_a_known_failure_that_is_fixed_and_comes_back_is_news(night):
    night("wrong"), accept(night)
    assert [night(ours).code for ours in ("wrong", 100, "wrong")] == [0, 0, 1]


def test_a_renamed_benchmark_keeps_its_history(night):
    night()
    found = night(120, kernel="twice", renamed={"double": "twice"})
    assert found.outcome == ("regressed", 1, True) and len(found.message) == 1
    assert found.results["steady0", "ours"].verdict == "same"


def test_a_run_from_before_a_rename_is_accepted_under_the_new_name(night):
    as_renamed = {"kernel": "twice", "renamed": {"double": "twice"}}
    _, slower = night(), night(120)
    night(120, **as_renamed)
    decisions.accept(night.store, slower.run, "wanted", lambda row: True)
    assert "regressed" not in night.page("Still open")
    assert night(120, **as_renamed).outcome == ("same", 0, False)
    assert night(130, **as_renamed).outcome == ("regressed", 1, True)
