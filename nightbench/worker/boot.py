"""The worker's entry point, run by path.

It imports nightbench from beside itself, so the user's interpreter sees this package and no other of ours.
"""

import importlib
import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    sys.path[:] = [entry for entry in sys.path if Path(entry) != here]
    spec = importlib.util.spec_from_file_location("nightbench", here.parent / "__init__.py")
    assert spec and spec.loader
    sys.modules["nightbench"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)
    importlib.import_module("nightbench.worker.server").serve(int(sys.argv[1]), int(sys.argv[2]))
