import pytest
import torch
from measuring import attempts

from nightbench import Benchmark
from nightbench.inputs_hash import encode, same_inputs
from nightbench.worker.check.input_values import summarise

DRAWS = {
    "normal": torch.randn,
    "lognormal": lambda n: torch.randn(n).exp(),
    "bf16 uniform": lambda n: torch.rand(n).bfloat16(),
    "fp8": lambda n: torch.randn(n).to(torch.float8_e4m3fn),
    "indexes": lambda n: torch.randint(1000, (n,)),
    "mask": lambda n: torch.rand(n) < 0.5,
    "complex": lambda n: torch.randn(n, dtype=torch.complex64),
}


def hashed(make, seed=0):
    torch.manual_seed(seed)
    return encode(summarise(make()), summarise(make()))


@pytest.mark.parametrize("n", [0, 1, 3, 16, 64, 1000, 50_000])
@pytest.mark.parametrize("draw", DRAWS)
def test_other_random_numbers_from_one_distribution_are_the_same_workload(draw, n):
    if n < 8 and draw == "mask":
        n += 16  # So few bits may repeat under two seeds, and then pass for a setting.
    first, *others = (hashed(lambda: (DRAWS[draw](n),), seed) for seed in range(12))
    assert all(same_inputs(first, other) for other in others)


@pytest.mark.parametrize(
    ("n", "change"),
    [
        *((n, torch.zeros_like) for n in (1, 16, 64, 50_000)),
        (16, torch.ones_like),
        (64, lambda x: x * 100),
        (4096, lambda x: x * 3),
        (4096, torch.relu),
        (4096, torch.rand_like),
        (4096, lambda x: x + 1),
        (4096, lambda x: x.sort().values),
    ],
)
def test_another_distribution_is_a_changed_workload(n, change):
    before, after = hashed(lambda: (torch.randn(n),)), hashed(lambda: (change(torch.randn(n)),))
    assert not same_inputs(before, after) and not same_inputs(after, before)
    assert same_inputs(before, None)


def test_a_setting_among_the_inputs_has_to_match():
    assert not same_inputs(hashed(lambda: (8,)), hashed(lambda: (9,)))
    assert not same_inputs(hashed(lambda: (torch.tensor([100]),)), hashed(lambda: (torch.tensor([200]),)))


def test_unwritten_memory_and_addresses_do_not_enter_the_stored_hash():
    kept = []

    def inputs():
        kept.append(x := torch.randn(999))
        return x, torch.empty(999), torch.empty(99, dtype=torch.int32), torch.tensor([id(x)]), id(x), object()

    bench = Benchmark("k")
    bench.inputs(inputs)
    bench.candidate("ours")(lambda x, *_: -x)
    first, second = (attempts(bench)[-1].inputs_hash for _ in range(2))
    assert first == second and len(first) < 200
