"""What a reader should know beside the tables: failures, skips, caveats and provenance."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from ..records import FAILURES, IMPORTED, LEAK_CYCLES, SELF_TIMED, Result, Role, Row, Run, Source, Status
from .tables import lacks_a_check, reporter

MOST_NAMED = 6  # rows in one line; a longer list is folded or cut


@dataclass(frozen=True)
class Note:
    kernel: str
    impls: list[str]  # empty if it holds for all of them
    rows: list[str]  # empty if it holds for all of them
    text: str


@dataclass(frozen=True)
class Origin:
    source: Source
    users: list[str]  # "kernel/impl", where * stands for all; empty if every implementation uses it


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def row_name(result: Row) -> str:
    return result.config if result.mode == "fwd" else f"{result.config} ({result.mode})"


def failures(results: Sequence[Result]) -> list[Note]:
    """Candidates that ran and did not pass."""
    return _grouped(
        results, lambda r: r.role == Role.CANDIDATE and r.status in FAILURES and f"{r.status}: {r.reason}"
    )


def caveats(results: Sequence[Result]) -> list[Note]:
    def left_out(result: Result) -> object:
        failed_peer = result.status in FAILURES and result.role != Role.CANDIDATE
        return f"{result.status}: {result.reason}" if failed_peer or result.status == Status.SKIPPED else None

    def unchecked(result: Result) -> object:
        return lacks_a_check(result) and "not checked: there was no reference and no working baseline"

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
    return [note for say in says for note in _grouped(results, say)]


def skipped_rows(results: Sequence[Result]) -> dict[str, list[str]]:
    """By kernel, the rows on which nothing ran."""
    ran = {result.key for result in results if result.status != Status.SKIPPED}
    skipped: dict[str, list[str]] = defaultdict(list)
    for result in {result.key: result for result in results if result.key not in ran}.values():
        skipped[result.kernel].append(row_name(result))
    return skipped


def authors_notes(results: Sequence[Result]) -> list[Note]:
    ran = [result for result in results if result.status != Status.SKIPPED]
    return _grouped(ran, lambda r: r.kernel_note) + _grouped(ran, lambda r: r.note)


def _grouped(results: Sequence[Result], say: Callable[[Result], object]) -> list[Note]:
    """One note for each thing that is said, however many rows and implementations it is said of."""
    all_rows: dict[str, set[str]] = defaultdict(set)
    all_impls: dict[str, set[str]] = defaultdict(set)
    said: dict[tuple[str, str], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for result in results:
        all_rows[result.kernel].add(row_name(result))
        all_impls[result.kernel].add(result.impl)
        if text := say(result):
            said[result.kernel, str(text)][result.impl].append(row_name(result))
    notes = []
    for (kernel, text), impls in said.items():
        by_rows: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for impl, rows in impls.items():
            by_rows[tuple(rows)].append(impl)
        for named_rows, named_impls in by_rows.items():
            every_impl = len(named_impls) == len(all_impls[kernel]) > 1
            every_row = len(named_rows) == len(all_rows[kernel]) > 1
            notes.append(
                Note(kernel, [] if every_impl else named_impls, [] if every_row else [*named_rows], text)
            )
    return notes


def provenance(results: Sequence[Result], pins: Iterable[Source]) -> list[Origin]:
    sources = {repr(source): source for source in (*pins, *(s for r in results for s in r.sources))}
    users: dict[str, dict[tuple[str, str], None]] = defaultdict(dict)
    for result in results:
        for source in result.sources:
            users[repr(source)][result.kernel, result.impl] = None
    everyone = {name for names in users.values() for name in names}
    return [Origin(source, _abridged(users[key], everyone)) for key, source in sources.items()]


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
        source.dirty and "dirty (uncommitted changes)",
        *(f"submodule {submodule}" for submodule in source.submodules),
    ]
    return ", ".join(str(part) for part in parts if part) or "version unknown"


def describe_software(result: Result) -> str:
    versions = {"Python": result.python, "CUDA": result.cuda, "cuDNN": result.cudnn, "driver": result.driver}
    return ", ".join(f"{name} {version}" for name, version in versions.items() if version)


def describe_method(result: Result) -> str:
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


def methods(measured: Iterable[Result]) -> dict[str, list[str]]:
    """Each method with the kernels that have rows measured by it, the most used first."""
    kernels = defaultdict(list)
    for result in measured:
        kernels[describe_method(result)].append(result.kernel)
    by_use = sorted(kernels, key=lambda method: -len(kernels[method]))
    return {method: list(dict.fromkeys(kernels[method])) for method in by_use}


def describe_phases(run: Run) -> str:
    seconds: dict[str, float] = defaultdict(float)
    for phase in run.phases:
        seconds[phase.name] += phase.seconds
    shares = ", ".join(f"{name} {spent:.1f} s" for name, spent in seconds.items())
    return shares and f"Where the time went: {shares}; together {sum(seconds.values()):.1f} s."


def describe_bytes(count: int) -> str:
    for unit, size in (("MiB", 2**20), ("KiB", 2**10)):
        if abs(count) >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def describe_device(result: Result) -> str:
    if reporter(result) and not result.arch:
        return result.device
    index = "" if result.device_index is None else f", GPU {result.device_index}"
    return f"{result.device} ({result.arch or 'unknown architecture'}{index})"


def distinct(results: Iterable[Result], describe: Callable[[Result], str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(describe, results))))
