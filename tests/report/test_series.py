import pytest
from nights import attempt, store_night

from nightbench import grid
from nightbench.report.series import series_of
from nightbench.store.store import Store

SIZES = [8, 16, 32]


@pytest.mark.parametrize(
    ("configs", "expected"),
    [
        (grid(n=[32, 8, 16], dtype=["bf16"]), {"": SIZES}),
        (grid(n=SIZES, reverse=[False, True]), {"reverse=False": SIZES, "reverse=True": SIZES}),
        ([{"n": n, "half": n // 2, "block": min(n, 16), "shape": f"{n}x{n}"} for n in SIZES], {"": SIZES}),
        (
            [{"n": n, "batch": batch, "tokens": batch * n} for batch in (1, 2) for n in SIZES],
            {"batch=1": SIZES, "batch=2": SIZES},
        ),
        (
            grid(op=["mm"], n=[8, 16]) + grid(op=["add"], n=[64, 128]),
            {"op=mm": [8, 16], "op=add": [64, 128]},
        ),
        (
            [*({"op": "mm", "m": n, "n": n} for n in SIZES), {"op": "decode", "m": 1, "n": 32}],
            {"op=mm": SIZES, "op=decode": [32]},
        ),
        ([{"n": 8, "tile": [1, 2]}, {"n": 8}, {"older": 1}], {"tile=[1, 2]": [8], "": [8]}),
    ],
)
def test_series_are_named_by_what_does_not_follow_the_size(tmp_path, configs, expected):
    rows = [attempt(f"c{index}", params=params) for index, params in enumerate(configs)]
    _, results = store_night(Store(tmp_path), rows)
    found = series_of(results.values(), "n")
    assert {series.name: [point.size for point in series.points] for series in found} == expected
