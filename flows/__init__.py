"""The Prefect flows, which give the order of the steps and nothing else."""

import os

from nightbench.flows.runtime.server import QUIET

# Prefect reads these when it is imported, and calls home unless they are set.
os.environ.update(QUIET)
