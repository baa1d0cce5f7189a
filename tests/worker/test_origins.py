"""Which packages an implementation is said to use."""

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
    (bench,) = loader.benchmarks_in(tmp_path / "b.py", tmp_path, [])
    used = {
        name: {origin["name"] for origin in origins.origins(impl, (tmp_path,)) if "name" in origin}
        for name, impl in bench._implementations.items()
    }
    assert used == {"plain": {"torch"}, "heir": {"numpy", "torch"}}
