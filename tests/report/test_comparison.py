from nightbench.compare.results import Comparison, Version
from nightbench.compare.speedups import Change
from nightbench.records import Role, Verdict
from nightbench.report.comparison import as_markdown


def test_a_rate_that_only_a_gives_is_in_the_table():
    row = {"kernel": "copy", "config": "n1", "mode": "fwd", "impl": "ours", "role": Role.CANDIDATE}
    change = Change(**row, verdict=Verdict.SKIPPED, a_value=500, unit="GB/s")
    sides = Version("a", [], []), Version("b", [], [])
    assert "| 500 GB/s |" in as_markdown(Comparison("mine", *sides, [change], None))
