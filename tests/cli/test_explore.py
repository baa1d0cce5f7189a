import shlex

import pytest
from projects import benchmark

DRAW = "bench.draw(lambda rng: {'n': rng.randrange(1000)})"


def test_draws_are_checked_and_timed_and_the_printed_command_repeats_a_wrong_one(project):
    project.repo.write(
        {
            "bench/a.py": benchmark(ours="if n % 2: x = -x", tail=DRAW),
            "bench/b.py": benchmark("without a draw"),
        }
    )
    printed = project.cli("bench", "--explore", "6", "--seed", "5", "--warmup", "0", code=1).stdout
    summary = printed.partition("Configs were drawn with --seed 5.\n")[2].splitlines()
    assert "ours on 6 draws: geometric mean" in summary[0] and "failed" in summary[0]
    label, command = summary[1].split(":")[0].strip(), shlex.split(summary[2])
    assert summary[1].endswith(": wrong") and "--warmup=0" in command and "without" not in printed
    again = project.bench(*command[2:], code=1)
    assert list(again) == [(label, "ours"), (label, "theirs")] and again[label, "ours"]["seed"] == 5


def test_a_fresh_seed_draws_other_configs_and_is_reported(project):
    project.repo.write({"bench/a.py": benchmark(tail=DRAW)})
    first, second = (project.bench("--explore", "3") for _ in range(2))
    seed = next(iter(first.values()))["seed"]
    assert first.keys() != second.keys() and len(first) == 6
    assert project.bench("--explore", "3", "--seed", str(seed)).keys() == first.keys()


@pytest.mark.parametrize(
    ("tail", "arguments", "message"),
    [
        ("", [], "no benchmark has a function marked @draw"),
        ("", ["--kernel", "double"], "double has no function marked @draw"),
        (DRAW, ["--suite", "smoke"], "--explore draws its own configs"),
        ("bench.draw(lambda rng: [1])", [], "@draw must return a dict, not [1]"),
    ],
)
def test_what_cannot_be_explored_is_named(project, tail, arguments, message):
    project.repo.write({"bench/a.py": benchmark(tail=tail)})
    assert message in project.cli("bench", "--explore", "2", *arguments, code=2).stderr
