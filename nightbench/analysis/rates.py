"""TFLOP/s, GB/s, and how they stand against the card's ceilings."""

from collections.abc import Sequence

from ..records import Ceiling, Result

# Clocks can boost a little past the figure that the driver reports.
_SLACK = 1.02


def _unit(ceiling_name: str) -> tuple[str, float]:
    return ("GB/s", 1e9) if ceiling_name == "memory" else ("TFLOP/s", 1e12)


def describe_rate(per_second: float, ceiling_name: str) -> str:
    unit, scale = _unit(ceiling_name)
    return f"{per_second / scale:.0f} {unit}"


def add_rates(result: Result, ceilings: Sequence[Ceiling]) -> None:
    assert result.time_us
    seconds = result.time_us * 1e-6
    result.tflops = result.flops / seconds / 1e12 if result.flops else None
    result.gbps = result.bytes / seconds / 1e9 if result.bytes else None
    shares = []
    for ceiling in ceilings:
        amount = {"memory": result.bytes, result.flops_dtype: result.flops}.get(ceiling.name)
        if not amount:
            continue
        shares.append(amount / seconds / ceiling.measured)
        allowed = _SLACK * ceiling.physical * seconds if ceiling.physical else amount
        # As much as the L2 holds may never reach memory during the call, or may be there already.
        if allowed < amount <= allowed + ceiling.cache_bytes:
            result.cache_assisted = True
        elif ceiling.physical and allowed < amount:
            unit, scale = _unit(ceiling.name)
            result.past_limit = (
                f"{amount / seconds / scale:.0f} {unit} is past the card's physical limit of "
                f"{ceiling.physical / scale:.0f}"
            )
    # With arithmetic in a format that has no ceiling here, the share of memory alone would mislead.
    unrated = result.flops and result.flops_dtype not in {ceiling.name for ceiling in ceilings}
    result.ceiling_share = None if unrated else max(shares, default=None)
