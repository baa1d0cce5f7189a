import pytest

from nightbench import Benchmark, Requires, grid
from nightbench.errors import UsageError


def test_grid_varies_the_last_axis_fastest():
    assert grid(m=[1, 2], n=range(2)) == [
        {"m": 1, "n": 0},
        {"m": 1, "n": 1},
        {"m": 2, "n": 0},
        {"m": 2, "n": 1},
    ]


@pytest.mark.parametrize(
    ("label", "expected"),
    [(None, "m=1_n=2"), ("{m}x{n}", "1x2"), (lambda n: f"n{n}", "n2"), (lambda **p: str(len(p)), "2")],
)
def test_labels(label, expected):
    assert list(Benchmark("k", [{"m": 1, "n": 2}], label).definition.configs) == [expected]


def test_decorators_leave_functions_callable():
    assert Benchmark("k").candidate("ours")(abs) is abs


def misnamed_parameter():
    bench = Benchmark("k", grid(n=[1]))
    bench.inputs(lambda N, device: ())
    bench.candidate("a")(abs)
    bench.definition.validate()


def twice_named():
    bench = Benchmark("k")
    bench.candidate("a")(abs)
    bench.baseline("a")(abs)


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: Benchmark("k", grid(m=[1, 2], n=[3]), "n{n}"), "2 configs have the label 'n3'"),
        (lambda: Benchmark("k", grid(n=[3]), "{size}"), "uses 'size', which the config"),
        (lambda: Benchmark("k", {"n": [1, 2]}), "list of 1 to 10000 dicts"),
        (lambda: Benchmark("k", []), "list of 1 to 10000 dicts"),
        (lambda: Benchmark("two\nlines"), "one line of text"),
        (lambda: Benchmark("k", modes="backward"), "'fwd', 'bwd' and 'fwd_bwd'"),
        (lambda: Benchmark("k").candidate(abs), r'the name in @candidate\("name"\)'),
        (lambda: Benchmark("k").candidate("a", updates="x"), "positions of inputs"),
        (lambda: Benchmark("k").definition.validate(), "@inputs"),
        (lambda: grid(n=1024), r"n=\[1024\]"),
        (lambda: grid(dtype="fp16"), "takes a list"),
        (lambda: grid(a=range(1000), b=range(1000), c=range(1000)), "more than 10000"),
        (lambda: Requires(device="gpu"), "'cuda' or 'cpu'"),
        (lambda: Benchmark("k").baseline("a", requires="triton"), "takes a Requires"),
        (lambda: Requires(min_arch=9.0), "90 for sm_90"),
        (lambda: Requires(max_arch="sm_90"), "90 for sm_90"),
        (lambda: Benchmark("k", None), "list of 1 to 10000 dicts"),
        (lambda: Benchmark("k", grid(n=["a"]), "{n:d}"), "does not fit the config"),
        (lambda: Benchmark("k", suites={"smoke": ["n1"]}), "a function that picks configs"),
        (lambda: Benchmark("k", rtol="1e-3"), "rtol takes a number"),
        (lambda: Benchmark("k", atol=-1), "atol takes a number"),
        (lambda: Benchmark("k", note=5), "note takes text"),
        (lambda: Benchmark("k", formerly=["j"]), "formerly must be one line of text"),
        (lambda: Benchmark("k", formerly="k"), "earlier name"),
        (lambda: Benchmark("k").reference("exact"), "takes no argument"),
        (lambda: Benchmark("k").candidate("a", require=None), "no option 'require'"),
        (lambda: Benchmark("k").candidate("a", prepare=()), "prepare takes a function"),
        (lambda: Benchmark("k").candidate("a")(None), "must be a function"),
        (misnamed_parameter, "@inputs asks for 'N', but may only name n, device, mode"),
        (twice_named, "two implementations are named 'a'"),
    ],
)
def test_a_bad_definition_is_refused_with_its_cause(define, message):
    with pytest.raises(UsageError, match=message):
        define()


def drawing(draw, label=None):
    bench = Benchmark("k", grid(m=[1], n=[1]), label)
    bench.inputs(lambda n: ())
    bench.candidate("a")(abs)
    bench.draw(draw)
    return bench.definition


def test_draws_are_distinct_repeat_with_the_seed_and_extend_with_the_count():
    definition = drawing(lambda rng: {"m": rng.randrange(2), "n": rng.randrange(3)}, "n{n}")
    few, all_six = (definition.drawn(count, seed=1).configs for count in (3, 50))
    assert list(few.items()) == list(all_six.items())[:3]
    assert len({tuple(params.values()) for params in all_six.values()}) == len(all_six) == 6
    assert list(definition.drawn(6, seed=2).configs.values()) != list(all_six.values())


@pytest.mark.parametrize(
    ("draw", "label", "message"),
    [
        (lambda rng: None, None, "@draw must return a dict, not None"),
        (dict, None, "drawing a config raised TypeError"),
        (lambda rng: {"m": 1}, None, "@inputs asks for 'n'.* in a config from @draw"),
        (lambda rng: {"n": 1}, "{m}", "uses 'm', which the config"),
    ],
)
def test_a_bad_draw_is_refused_with_its_cause(draw, label, message):
    with pytest.raises(UsageError, match=message):
        drawing(draw, label).drawn(2, seed=1)
