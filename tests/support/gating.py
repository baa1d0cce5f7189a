"""The bundled benchmarks at the product's own gate, as they are and with a fault planted in a kernel."""

import copy
import shutil
from importlib import import_module
from pathlib import Path

import nightbench.kernels
from nightbench.kernels import _releases
from nightbench.records import Measurement
from nightbench.worker.check.gate import Gate
from nightbench.worker.loader import definitions_in


def bundled(family):
    return import_module(f"nightbench.kernels.{family}.bench").bench


def broken(family, file, right, wrong, folder):
    """The family's benchmark over a copy of the kernels, in whose `file` one piece of text is replaced."""
    root = shutil.copytree(Path(nightbench.kernels.__file__).parent, folder / "kernels")
    source = (root / file).read_text()
    assert source.count(right) == 1, f"{file} has {right!r} {source.count(right)} times"
    (root / file).write_text(source.replace(right, wrong))
    with (root / "_releases.py").open("a") as releases:  # It takes the language that the test has chosen.
        releases.write(f"TESTED = {_releases.TESTED!r}\n")
    bench = copy.copy(bundled(family))
    (bench.definition,) = definitions_in(root / family / "bench.py", root, [])
    return bench


def gated(bench, device, *impls, mode="fwd", **params):
    """What the gate finds of the named implementations, on any parameters. Nothing is timed."""
    lines = {
        impl.name: Measurement(
            impl=impl.name,
            role="candidate" if impl.name == impls[0] else impl.role,  # The gate checks no row without one.
            status="ok" if impl.name in impls else "skipped",
        )
        for impl in bench.definition.implementations.values()
    }
    Gate(bench.definition, params, mode, device, lines).check(fresh_seed=1)
    return {name: lines[name] for name in impls}
