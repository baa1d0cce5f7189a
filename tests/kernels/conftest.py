from importlib import import_module

import pytest


@pytest.fixture
def force_tile(monkeypatch):
    """Make a family use one tile, whatever the shape."""
    modules = []

    def force(family, tile):
        module = import_module(f"nightbench.kernels.{family}._kernel")
        monkeypatch.setattr(module, "choose_tile", lambda *_: tile)
        module._plan.cache_clear()
        modules.append(module)

    yield force
    for module in modules:
        module._plan.cache_clear()
