import os
import subprocess
import sys
from pathlib import Path


def test_results_in_the_interpreter():
    # Triton reads the switch when it is imported, so the interpreter needs a process of its own.
    suite = Path(__file__).with_name("test_results.py")
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", str(suite)],
        env={**os.environ, "TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "skipped" not in run.stdout
