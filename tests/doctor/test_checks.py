import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from projects import benchmark
from wheels import wheel

from nightbench.doctor import checks, software


def test_doctor_looks_for_the_benchmarks_at_the_pinned_commit(project):
    def last_finding(**settings):
        return list(checks._repos(project.configure(**settings)))[-1]

    project.repo.commit({})
    project.repo.write({"bench/b.py": ""})
    uncommitted = last_finding()
    assert uncommitted.level == "problem" and "so commit those files" in uncommitted.text
    assert last_finding(repo='build = "make"').level == "note"
    project.repo.commit({})
    assert last_finding().level == "ok"


@pytest.mark.parametrize("wanted", ["==3.9.0", "~=3.9.0"])
def test_a_triton_other_than_torchs_is_pointed_out(wanted):
    def finding(triton):
        found = {"torch": "2.16.0", "triton": triton, "triton_wanted": wanted}
        return list(software._packages(defaultdict(bool, found)))[1]

    assert finding("3.9.1").level == "ok"
    assert finding("3.6.0").cure.startswith(f"pip install 'triton{wanted}'")


@pytest.mark.parametrize(
    ("arch", "triton", "level", "said"),
    [
        ("sm_90", "3.6.0", "ok", "Gluon"),
        ("sm_80", "3.6.0", "note", "is sm_80"),
        ("sm_90", "3.5.1", "note", "is 3.5.1"),
    ],
)
def test_doctor_says_when_the_portable_kernels_stand_in(arch, triton, level, said):
    (finding,) = software._bundled_kernels(arch, triton)
    assert finding.level == level and said in finding.text


def test_a_driver_that_is_too_old_for_torch_is_named():
    assert "needs driver 580 or later, and this one is 570.1" in software._cure_for_cuda("13.0", "570.1")
    assert "needs driver" not in software._cure_for_cuda("12.8", "570.1")


@pytest.mark.parametrize(
    ("answer", "installs"),
    [("echo 570.124.06", False), ("echo 580.65.06", True), ("echo failed; exit 9", True)],
)
def test_make_checks_the_driver_before_it_installs_anything(tmp_path, monkeypatch, answer, installs):
    # Programs that only take note stand where the environment's own would be.
    scripts = {"nvidia-smi": answer, ".venv/bin/pip": "touch installed", ".venv/bin/uv": "true"}
    for name, script in {**scripts, "pyproject.toml": "", "requirements.lock": ""}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    command = ["make", "-f", Path(__file__).parents[2] / "Makefile", "install", f"PYTHON={sys.executable}"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode == 0, (tmp_path / "installed").exists()) == (installs, installs)
    assert ("driver 580 or later. This one is 570" in done.stderr) != installs


def test_the_worker_reads_a_compatible_release_from_torchs_metadata(project, tmp_path, monkeypatch):
    (tmp_path / "torch-2.16.0.dist-info").mkdir()
    requires = 'Name: torch\nVersion: 2.16.0\nRequires-Dist: triton~=3.99.0; platform_system == "Linux"\n'
    (tmp_path / "torch-2.16.0.dist-info/METADATA").write_text(requires)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    assert any("built for triton~=3.99.0" in check.text for check in software.checks(project.configure()))


def test_doctor_finds_a_mistyped_suite_in_the_schedule(project):
    project.repo.commit({"bench/b.py": benchmark()})
    found = checks.diagnose(project.configure('[schedule]\ncron = "0 2 * * *"\nsuite = "ful"'))
    assert ["did you mean 'full'" in check.text for check in found if check.subject == "schedule"] == [True]


def test_doctor_loads_the_benchmarks_and_finds_a_missing_package(project, wheels):
    def findings(**settings):
        found = checks.diagnose(project.configure(**settings))
        return {(check.level, check.subject): f"{check.text}; {check.cure}" for check in found}

    wheel(wheels, "dep", "1")
    project.repo.commit({"bench/b.py": benchmark(head="import dep")})
    missing = findings()["problem", "benchmarks"]
    assert "No module named 'dep'" in missing and 'build = "pip install' in missing
    built = findings(repo='build = "pip install dep"')
    assert "installed dep==1" in built["ok", "repo mine"] and "1 row;" in built["ok", "benchmark double"]
