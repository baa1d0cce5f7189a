from pathlib import Path

import pytest

from nightbench.local.secrets import publishable


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "/cache/my checkout/bench/b.py", line 3', 'File "<mine>/bench/b.py", line 3'),
        ("cannot open /data/alice/weights.pt", "cannot open .../weights.pt"),
        (
            "fetch https://bot:p@ss@localhost/r.git?token=abc failed",
            "fetch https://localhost/r.git?*** failed",
        ),
        ("c++ -I/opt/x/include ssh://u:pa/ss@localhost/r", "c++ -I.../include ssh://localhost/r"),
        ("the key is hunter2hunter2", "the key is ***"),
        ("\x1b[31mred\x1b[0m\x07", "red"),
        (
            "3/4 of a/b/c at 10 GB/s, see https://localhost/a/b",
            "3/4 of a/b/c at 10 GB/s, see https://localhost/a/b",
        ),
    ],
)
def test_stored_text_holds_no_credentials_or_absolute_paths(text, expected, monkeypatch):
    monkeypatch.setenv("DEPLOY_KEY", "hunter2hunter2")
    assert publishable(text, {Path("/cache"): "home", Path("/cache/my checkout"): "mine"}) == expected
