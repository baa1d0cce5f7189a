"""`compare` and `bisect` across packages, branches and commits that are older than their benchmarks."""

import json

import pytest
from projects import benchmark
from wheels import wheel

from nightbench.errors import UsageError
from nightbench.repos.ends import ends_of

ONE_RERUN = "[rerun]\ntimes = 1"


def kernel(seconds):
    return f"import time\ndef run(): time.sleep({seconds})\n"


def calling(module, name="double"):
    return benchmark(name, head=f"import {module}", ours=f"{module}.run()")


def verdicts(done):
    return {line["kernel"]: line["verdict"] for line in json.loads(done.stdout) if line["impl"] == "ours"}


def test_an_upgrade_is_rehearsed_on_one_commit(project, wheels):
    wheel(wheels, "dep", "1", kernel(0.002))
    wheel(wheels, "dep", "2", "def run(): raise RuntimeError('renamed')")
    project.repo.commit({"bench/b.py": calling("dep")})
    project.configure(repo='build = "pip install dep==1"')
    shown = project.cli("compare", "HEAD", "HEAD", "--with", "dep==2", code=3).stdout
    assert "error in B: RuntimeError: renamed" in shown
    a, b = (next(line for line in shown.splitlines() if line.startswith(f"{side}, mine")) for side in "AB")
    assert a.endswith("with dep==1") and b.endswith("with dep==2")


def test_dots_are_read_as_git_diff_reads_them(project):
    base = project.repo.commit({})
    tip = project.repo.commit({"on_main": ""})
    project.repo.git("switch", "--create", "topic", base)
    topic, config = project.repo.commit({"on_topic": ""}), project.configure()
    for refs, commits in {
        ("main...", None): (base, None),
        ("main...", "topic"): (base, topic),
        ("main...topic", None): (base, topic),
        ("...main", None): (base, tip),
        ("main..topic", None): (tip, topic),
        ("main", None): (tip, None),
    }.items():
        ends = ends_of(config, None, *refs)
        assert (ends.a, ends.b) == commits
    with pytest.raises(UsageError, match="names both versions"):
        ends_of(config, None, "main...topic", "main")
    project.repo.git("switch", "--orphan", "apart")
    project.repo.commit({"apart": ""})
    with pytest.raises(UsageError, match=r"no commit in common.*--unshallow"):
        ends_of(config, None, "main...", None)


def test_only_the_older_commits_own_code_is_timed_by_a_newer_file(project):
    project.repo.commit({"k.py": kernel(0.002), "bench/old_name.py": calling("k", "moved")})
    (project.repo.path / "bench/old_name.py").unlink()
    files = {
        "bench/slowed.py": calling("k", "slowed"),
        "bench/new_name.py": calling("k", "moved"),
        "bench/new_module.py": calling("fresh", "new_module"),
        "bench/new_function.py": benchmark("new_function", head="import k", ours="k.fresh()"),
        "bench/inline.py": benchmark("inline"),
    }
    project.repo.write(files | {"k.py": kernel(0.03) + "fresh = int", "fresh.py": kernel(0)})
    project.configure(ONE_RERUN)
    assert verdicts(project.cli("compare", "main", "--json", code=1)) == {
        "slowed": "regressed",
        "moved": "regressed",
        "new_module": "new",
        "new_function": "skipped",
        "inline": "skipped",
    }


def test_bisect_searches_commits_that_all_lack_the_benchmark(project):
    good = project.repo.commit({"k.py": kernel(0.002)})
    slow = project.repo.commit({"k.py": kernel(0.03)})
    bad = project.repo.commit({})
    project.repo.commit({"bench/b.py": calling("k")})
    project.configure(ONE_RERUN)
    shown = project.cli("bisect", good, bad, "--kernel", "double", code=1).stdout
    assert f"The first slow commit of mine is {slow}" in shown
    assert shown.count("with the newer bench/b.py") == 2
