"""What `compare` finds on this machine's CPU: between equal versions, and when one does 5% more work.

    python benchmarks/cpu_compare.py

Leave the machine quiet meanwhile.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

BENCHMARK = """
import torch
from nightbench import Benchmark

bench = Benchmark("products", configs=[{{"n": 128}}], label="n{{n}}")

@bench.inputs
def inputs(n):
    return (torch.randn(n, n),)

@bench.reference
def reference(x):
    return x.double() @ x.double()

@bench.candidate("torch")
def repeated(x):
    for _ in range({products}):
        y = x @ x
    return y
"""


def commit(repo: Path, products: int, tag: str) -> None:
    (repo / "bench.py").write_text(BENCHMARK.format(products=products))
    git = ["git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@localhost"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", tag, "--allow-empty"], ["tag", tag]):
        subprocess.run([*git, *words], cwd=repo, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--equal", type=int, default=20, help="runs on equal code")
    parser.add_argument("--slower", type=int, default=10, help="runs on the slower code")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        repo = Path(folder, "repo")
        repo.mkdir()
        (repo / "nightbench.toml").write_text('[repos.products]\nurl = "."\nbenchmarks = ["bench.py"]\n')
        for products, tag in ((20, "first"), (20, "equal"), (21, "slower")):
            commit(repo, products, tag)
        env = os.environ | {"CUDA_VISIBLE_DEVICES": "", "NIGHTBENCH_HOME": str(Path(folder, "home"))}
        for tag, count in vars(arguments).items():
            verdicts = Counter[str]()
            command = [sys.executable, "-m", "nightbench", "compare", "first", tag, "--json"]
            for _ in range(count):
                began = time.monotonic()
                done = subprocess.run(command, cwd=repo, env=env, capture_output=True, check=False)
                (line,) = json.loads(done.stdout)
                verdicts[line["verdict"]] += 1
                found = f"{line['verdict']}, {line['speedup']:.3f} in {line['runs']} pairs"
                print(f"{tag}: {found} and {time.monotonic() - began:.0f} s", flush=True)
            print(f"{tag}: {dict(verdicts)}")


if __name__ == "__main__":
    main()
