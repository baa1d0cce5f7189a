"""What a reader should know beside the tables: failures, skips, caveats and provenance."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from ..grouping import grouped
from ..records import FAILURES, IMPORTED, LEAK_CYCLES, SELF_TIMED, Result, Role, Row, Run, Source, Status
from ..words import joined
from .marks import external_timer, is_unchecked

STOPPED = "It was stopped, so this is only what had been measured by then."
MOST_NAMED = 6  # rows in one line; a longer list is folded or cut


@dataclass(frozen=True)
class Note:
    kernel: str
    impls: list[str]  # empty if it holds for all of them
    rows: list[str]  # empty if it holds for all of them
    text: str


@dataclass(frozen=True)
class SourceUse:
    source: Source
    users: list[str]  # "kernel/impl", where * stands for all; empty if every implementation uses it


def row_name(result: Row) -> str:
    return result.config if result.mode == "fwd" else f"{result.config} ({result.mode})"


def failures(results: Sequence[Result]) -> list[Note]:
    """Candidates that ran and did not pass."""
    return _notes(
        results, lambda r: r.role == Role.CANDIDATE and r.status in FAILURES and f"{r.status}: {r.reason}"
    )


def caveats(results: Sequence[Result]) -> list[Note]:
    def left_out(result: Result) -> object:
        failed_peer = result.status in FAILURES and result.role != Role.CANDIDATE
        return f"{result.status}: {result.reason}" if failed_peer or result.status == Status.SKIPPED else None

    def unchecked(result: Result) -> object:
        return is_unchecked(result) and "not checked: there was no reference and no working baseline"

    def leaks(result: Result) -> object:
        return (result.leaked_bytes or 0) > 0 and f"allocated memory grew over {LEAK_CYCLES} cycles"

    says: list[Callable[[Result], object]] = [
        left_out,
        unchecked,
        leaks,
        lambda r: r.status == Status.OK and r.reason,
        lambda r: r.disturbed and f"disturbed: {r.disturbed}",
        lambda r: r.past_limit,
        lambda r: r.rerun_reason if r.timer == IMPORTED else r.method_note,
    ]
    return [note for say in says for note in _notes(results, say)]


def skipped_rows(results: Sequence[Result]) -> list[Result]:
    """One result for each row on which nothing ran."""
    rows = grouped(results, lambda result: result.key).values()
    return [row[0] for row in rows if all(result.status == Status.SKIPPED for result in row)]


def authors_notes(results: Sequence[Result]) -> list[Note]:
    ran = [result for result in results if result.status != Status.SKIPPED]
    return _notes(ran, lambda r: r.kernel_note) + _notes(ran, lambda r: r.note)


def _notes(results: Sequence[Result], say: Callable[[Result], object]) -> list[Note]:
    """One note for each thing that is said, however many rows and implementations it is said of."""
    kernels = grouped(results, lambda result: result.kernel)
    notes = []
    for (kernel, text), said in grouped(filter(say, results), lambda r: (r.kernel, str(say(r)))).items():
        rows_of = {impl: tuple(map(row_name, own)) for impl, own in grouped(said, lambda r: r.impl).items()}
        for rows, impls in grouped(rows_of, rows_of.__getitem__).items():
            every_impl = len(impls) == len({result.impl for result in kernels[kernel]}) > 1
            every_row = len(rows) == len({result.key for result in kernels[kernel]}) > 1
            notes.append(Note(kernel, [] if every_impl else impls, [] if every_row else [*rows], text))
    return notes


def provenance(results: Sequence[Result], pins: Iterable[Source]) -> list[SourceUse]:
    sources = {repr(source): source for source in (*pins, *(s for r in results for s in r.sources))}
    users: dict[str, dict[tuple[str, str], None]] = defaultdict(dict)
    for result in results:
        for source in result.sources:
            users[repr(source)][result.kernel, result.impl] = None
    everyone = {name for names in users.values() for name in names}
    return [SourceUse(source, _abridged(users[key], everyone)) for key, source in sources.items()]


def _abridged(users: Collection[tuple[str, str]], everyone: set[tuple[str, str]]) -> list[str]:
    others = everyone.difference(users)
    if not others:
        return []
    other_kernels, other_impls = map(set, zip(*others, strict=True))
    kernel_counts, impl_counts = Counter(k for k, _ in users), Counter(i for _, i in users)

    def pattern(kernel: str, impl: str) -> str:
        if kernel not in other_kernels and kernel_counts[kernel] > 1:
            return f"{kernel}/*"
        return f"*/{impl}" if impl not in other_impls and impl_counts[impl] > 1 else f"{kernel}/{impl}"

    return list(dict.fromkeys(pattern(*user) for user in users))


def describe_source(source: Source) -> str:
    """Everything but the name."""
    parts = [
        source.version and f"version {source.version}",
        source.sha and f"commit {source.sha}",
        source.content_hash and f"content hash {source.content_hash}",
        source.committed_at,
        source.subject and f'"{source.subject}"',
        source.dirty and ("dirty (uncommitted changes)" if source.sha or source.version else "in no commit"),
        *(f"submodule {submodule}" for submodule in source.submodules),
        source.borrowed and f"with the newer {' and '.join(source.borrowed)}",
        source.packages and f"with {' '.join(source.packages)}",
    ]
    return joined(parts, ", ") or "version unknown"


def passed(results: Iterable[Result]) -> list[Result]:
    return [result for result in results if result.status == Status.OK]


def software(results: Iterable[Result]) -> list[str]:
    """Each set of versions that took a figure."""
    names = ("Python", "CUDA", "cuDNN", "driver")
    used = ([f"{n} {v}" for n in names if (v := getattr(result, n.lower()))] for result in passed(results))
    return list(dict.fromkeys(", ".join(versions) for versions in used if versions))


def _method(result: Result) -> str:
    if result.timer == IMPORTED:
        return f"imported: {result.method_note or 'timer and settings unknown'}"
    if result.timer == SELF_TIMED:
        return "self-timed: the script's own timer and settings"
    settings = {
        "timer": result.timer,
        "cache": result.cache,
        "regime": result.regime,
        "warmup": "auto" if result.warmup is None else result.warmup,
        "repeat": result.repeat or "adaptive",
    }
    return " ".join(f"{name}={value}" for name, value in settings.items() if value is not None)


def methods(results: Iterable[Result]) -> dict[str, list[str]]:
    """Each method with the kernels that have rows measured by it, the most used first."""
    by_use = sorted(grouped(passed(results), _method).items(), key=lambda item: -len(item[1]))
    return {method: list(dict.fromkeys(result.kernel for result in own)) for method, own in by_use}


def describe_phases(run: Run) -> str:
    seconds: dict[str, float] = defaultdict(float)
    for phase in run.phases:
        seconds[phase.name] += phase.seconds
    shares = ", ".join(f"{name} {spent:.1f} s" for name, spent in seconds.items())
    return shares and f"Where the time went: {shares}; together {sum(seconds.values()):.1f} s."


def devices(results: Iterable[Result]) -> list[str]:
    return list(grouped(results, _device))


def _device(result: Result) -> str:
    if external_timer(result) and not result.arch:
        return result.device
    index = "" if result.device_index is None else f", GPU {result.device_index}"
    return f"{result.device} ({result.arch or 'unknown architecture'}{index})"
