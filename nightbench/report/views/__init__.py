"""The sections that a benchmark can choose beside its ratio table, in plain text."""

from collections.abc import Sequence

from ...records import Result
from ..tables import chosen_views
from . import host_time, sweep
from .section import Section


def sections(results: Sequence[Result]) -> list[Section]:
    """Of one kernel."""
    chosen = chosen_views(results)
    makers = {"sweep": sweep.sections, "host_time": host_time.sections}
    return [each for view, make in makers.items() if view in chosen for each in make(results, chosen[view])]
