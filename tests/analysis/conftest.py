import pytest
from nights import Nights

from nightbench.store.store import Store


@pytest.fixture
def night(tmp_path):
    return Nights(Store(tmp_path / "results"))
