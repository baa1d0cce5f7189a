"""The suite's own speed-up: were it to stop matching the product's command lines, nothing else would fail."""

import pytest
from projects import benchmark


@pytest.mark.parametrize("forked", [True, pytest.param(False, marks=pytest.mark.fresh)])
def test_a_worker_is_forked_unless_the_test_is_marked_fresh(project, forked):
    project.repo.commit({"bench/b.py": benchmark(ours="print(open('/proc/self/cmdline').read())")})
    assert ("fork_server.py" in project.bench()["n1", "ours"]["log"]) == forked
