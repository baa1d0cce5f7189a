"""The search, on random graphs with a known answer."""

import math
import random

import pytest

from nightbench.compare.suspects import Suspects


def graph(rng, size, merges):
    """Commits after their ancestors, all of which lead to the last."""
    parents, tips = {}, ["good"]
    for index in range(size):
        chosen = [rng.choice([*parents, "good"]) if rng.random() < merges else tips[-1]]
        if rng.random() < merges or index == size - 1:
            chosen = list(dict.fromkeys(chosen + tips))
        parents[f"c{index}"] = chosen
        tips = [tip for tip in tips if tip not in chosen] + [f"c{index}"]
    return parents


def search(parents, culprit, broken=()):
    bad = {culprit}
    for commit, its_parents in parents.items():
        bad |= {commit} if bad.intersection(its_parents) else set()
    found, tried = Suspects(parents), []
    while commit := found.next_commit():
        tried.append(commit)
        found.learn(commit, None if commit in broken else commit in bad)
    assert len(tried) == len(set(tried))
    return found.suspects, tried


@pytest.mark.parametrize("broken_share", [0, 0.2, 0.9])
def test_the_culprit_is_never_lost_and_only_broken_commits_hide_it(broken_share):
    rng = random.Random(1)
    for _ in range(300):
        parents = graph(rng, rng.randint(1, 40), rng.choice([0, 0.2, 0.5]))
        culprit = rng.choice(list(parents))
        broken = {commit for commit in parents if rng.random() < broken_share}
        suspects, _ = search(parents, culprit, broken)
        assert culprit in suspects and broken.issuperset(suspects[:-1])


def test_a_line_takes_the_fewest_steps_and_a_broken_stretch_is_not_walked_through():
    for size in (1, 2, 16, 17, 100):
        line = graph(random.Random(0), size, 0)
        assert max(len(search(line, culprit)[1]) for culprit in line) == math.ceil(math.log2(size))
    suspects, tried = search(line, "c90", {f"c{index}" for index in range(35, 65)})
    assert suspects == ["c90"] and len(tried) <= 9
