"""Which packages an implementation is said to use."""

import pytest

from nightbench.worker import loader, origins

FILE = """
import numpy, pytest, torch
from nightbench import Benchmark

class Plain(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x): return x + x

class Base:
    @classmethod
    def run(cls, x): return [numpy.negative(row) for row in x]

class Heir(Base): pass

bench = Benchmark("b")
bench.inputs(lambda: ())
bench.candidate("plain")(lambda x: Plain.apply(x))
bench.baseline("heir")(lambda x: Heir.run(x))
"""


def test_a_class_uses_what_its_methods_name_and_not_all_that_its_file_imports(tmp_path):
    (tmp_path / "b.py").write_text(FILE)
    (definition,) = loader.definitions_in(tmp_path / "b.py", tmp_path, [])
    used = {
        name: {origin["name"] for origin in origins.origins(impl, (tmp_path,)) if "name" in origin}
        for name, impl in definition.implementations.items()
    }
    assert used == {"plain": {"torch"}, "heir": {"numpy", "torch"}}


@pytest.mark.parametrize(
    ("package", "installed", "recorded"),
    [("built_here", "2.5.0+714dd1a", "2.5.0+714dd1a"), ("edited_since", "2.4.0+0251105", "2.5.0")],
)
def test_a_package_is_named_with_the_commit_that_its_wheel_was_built_from(
    tmp_path, monkeypatch, package, installed, recorded
):
    site, repo = tmp_path / "site", tmp_path / "repo"
    metadata = site / f"{package}-{installed}.dist-info"
    for folder in (metadata, repo):
        folder.mkdir(parents=True)
    (metadata / "METADATA").write_text(f"Name: {package}\nVersion: {installed}\n")
    (site / f"{package}.py").write_text("__version__ = '2.5.0'")
    monkeypatch.syspath_prepend(site)
    (repo / "b.py").write_text(f"{FILE}\nimport {package} as peer\nbench.baseline('peer')(lambda x: peer)")
    (definition,) = loader.definitions_in(repo / "b.py", repo, [])
    found = origins.origins(definition.implementations["peer"], (repo,))
    assert [origin["version"] for origin in found if origin.get("name") == package] == [recorded]


def test_a_module_without_a_version_takes_that_of_its_distribution(tmp_path, monkeypatch):
    site, repo = tmp_path / "site", tmp_path / "repo"
    metadata = site / "another_name-3.0.0.dist-info"
    for folder in (metadata, repo):
        folder.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: another_name\nVersion: 3.0.0\n")
    (metadata / "top_level.txt").write_text("interface\n")
    (site / "interface.py").touch()
    monkeypatch.syspath_prepend(site)
    (repo / "b.py").write_text(f"{FILE}\nimport interface\nbench.baseline('peer')(lambda x: interface)")
    (definition,) = loader.definitions_in(repo / "b.py", repo, [])
    found = origins.origins(definition.implementations["peer"], (repo,))
    assert [origin["version"] for origin in found if origin.get("name") == "interface"] == ["3.0.0"]
