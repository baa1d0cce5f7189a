"""Says what differs between two versions of an implementation, from what was recorded of each."""

import re
from collections.abc import Iterator, Sequence

from ..records import Launch, Outcome

_MOST_NAMED, _MOST_SETTINGS, _LONGEST_NAME = 3, 4, 60
_COPY = re.compile(r"^Memcpy|direct_copy_kernel|CatArrayBatchedCopy")
_FILL = re.compile(r"^Memset|FillFunctor")
_OPERATION = re.compile(r"\w*Functor\w+|\w+Functor|\w+_kernel_(?:cuda|impl)\w*|\w+Ops\b")

LaunchPair = tuple[Launch | None, Launch | None]


def why(before: Outcome, after: Outcome, moved: Sequence[str] = ()) -> str | None:
    """One or two sentences, if anything is known. `moved` tells of other metrics where no launch differs."""
    path = [f"its path is {after.path}, and was {before.path}"] * bool(
        before.path and after.path and before.path != after.path
    )
    if not (before.launch_details and after.launch_details):
        unknown = ["no launches were recorded before, so what ran cannot be compared"]
        known = [*moved, *path, *unknown * bool(after.launch_details)]
        return _sentences("; ".join(known)) if known else None
    pairs = matched(before.launch_details, after.launch_details)
    changed = sorted(
        ((old, new) for old, new in pairs if old and new and any(differences(old, new))),
        key=lambda pair: -abs(pair[1].time_us - pair[0].time_us),
    )
    found = [*path, *_sequence(pairs)]
    if not (found or changed):
        return _sentences("; ".join([_nothing_differs(pairs), *moved]))
    others = f"; {len(changed) - 1} more changed" * (len(changed) > 1)
    return _sentences("; ".join(found), *(_changed(*pair) + others for pair in changed[:1]))


def matched(before: Sequence[Launch], after: Sequence[Launch]) -> list[LaunchPair]:
    """Each later launch with its earlier self, if it had one, and then the earlier ones that are gone."""
    left, partners = list(before), dict[int, Launch]()
    # Inductor numbers its kernels anew when one is added, so the code tells more than the name.
    for fields in (("name", "grid"), ("name",), ("code_hash",)):
        for index, new in enumerate(after):
            alike = (old for old in left if all(getattr(old, f) == getattr(new, f) for f in fields))
            if index not in partners and getattr(new, fields[0]) and (old := next(alike, None)):
                partners[index] = old
                left.remove(old)
    return [*((partners.get(index), new) for index, new in enumerate(after)), *((old, None) for old in left)]


def differences(old: Launch, new: Launch) -> Iterator[str]:
    """What was recorded of both and differs, causes before their effects."""
    settings = [name for name, value in new.settings.items() if old.settings.get(name, value) != value]
    if chosen := [name for name in settings if name in new.tuned][:_MOST_SETTINGS]:
        now = ", ".join(f"{name}={new.settings[name]}" for name in chosen)
        yield f"the autotuner chose {now}, and {', '.join(old.settings[name] for name in chosen)} before"
    if fixed := [name for name in settings if name not in new.tuned][:_MOST_SETTINGS]:
        yield ", ".join(f"{name} {old.settings[name]} to {new.settings[name]}" for name in fixed)
    for form, field in (
        ("the autotuner tries {1} configs, and {0} before", "configs_tried"),
        ("it adds in {1}, and in {0} before", "sum_types"),
        ("loads of {} bits became {}", "load_bits"),
        ("stores of {} bits became {}", "store_bits"),
    ):
        if (was := getattr(old, field)) and (is_now := getattr(new, field)) and was != is_now:
            yield form.format(*(_listed(x) if isinstance(x, list) else x for x in (was, is_now)))
    if registers := ", and ".join(_registers(old, new)):
        yield registers
    if None not in (old.shared_bytes, new.shared_bytes) and old.shared_bytes != new.shared_bytes:
        yield f"{old.shared_bytes} to {new.shared_bytes} bytes of shared memory"
    for what, was, is_now in (("grid", old.grid, new.grid), ("block", old.block, new.block)):
        if was and is_now and was != is_now:
            yield f"{what} {shape(was)} to {shape(is_now)}"
    if old.code_hash and new.code_hash and old.code_hash != new.code_hash:
        grew = old.instructions and new.instructions and abs(new.instructions / old.instructions - 1) > 0.1
        yield f"{old.instructions} to {new.instructions} instructions" if grew else "other machine code"


def shape(sizes: Sequence[int]) -> str:
    return re.sub(r"(x1)+$", "", "x".join(map(str, sizes)))


def short_name(name: str) -> str:
    """Without namespaces, templates and arguments. Torch's generic kernels keep their operation."""
    if _COPY.search(name) or _FILL.search(name):
        return "a copy" if _COPY.search(name) else "a fill"
    bare = re.split(r"[<(]", name.replace("(anonymous namespace)::", "").removeprefix("void "))[0]
    operations = _OPERATION.findall(name[len(bare) :]) if "at::native" in bare else []
    short = bare.rpartition("::")[2].strip() + "".join(f"<{each}>" for each in operations[-1:])
    return (short or name)[:_LONGEST_NAME]


def _registers(old: Launch, new: Launch) -> Iterator[str]:
    if old.registers and new.registers and old.registers != new.registers:
        yield f"{old.registers} to {new.registers} registers"
    if None not in (old.spill_bytes, new.spill_bytes) and old.spill_bytes != new.spill_bytes:
        earlier = f", not {old.spill_bytes}" if old.spill_bytes else ""
        yield f"now spills {new.spill_bytes} bytes{earlier}" if new.spill_bytes else "no longer spills"


def _changed(old: Launch, new: Launch) -> str:
    found = list(differences(old, new))
    found = [each for each in found if each != "other machine code"] or found
    # Whatever follows a spill mostly follows from the same cause. `explain` shows it all.
    spill = next((place for place, each in enumerate(found) if "spills" in each), None)
    found = found[: _MOST_NAMED if spill is None else spill + 1]
    same_code = ["same machine code"] * bool(new.code_hash and old.code_hash == new.code_hash)
    times = f"{_us(old.time_us)} to {_us(new.time_us)} us"
    return f"{short_name(new.name)}: {'; '.join([*same_code, *found, times])}"


def _sequence(pairs: Sequence[LaunchPair]) -> Iterator[str]:
    """The launches that came, went, or are repeated more or less often."""
    kept = [new for old, new in pairs if old and new]
    main = max(kept, key=lambda launch: launch.time_us, default=None)
    added: dict[str, list[Launch]] = {}
    place = f" before {short_name(main.name)}" if main else ""
    for old, new in pairs:
        if main and new is main:
            place = f" after {short_name(main.name)}"
        elif new and not old:
            added.setdefault(place, []).append(new)
    found = [f"{_named(own)} now {_run(own)}{where}" for where, own in added.items()]
    if gone := [old for old, new in pairs if old and not new]:
        found.append(f"{_named(gone)} no longer {_run(gone)}")
    repeated = [(old, new) for old, new in pairs if old and new and old.count != new.count][:_MOST_NAMED]
    found += [
        f"{short_name(new.name)} runs {_times(new.count)}, not {_times(old.count)}" for old, new in repeated
    ]
    was, now = (sum(launch.count for launch in side if launch) for side in zip(*pairs, strict=True))
    if found:
        yield f"{was} launch{'es' * (was != 1)} became {now}: " * (was != now) + "; ".join(found)


def _nothing_differs(pairs: Sequence[LaunchPair]) -> str:
    both = [(old, new) for old, new in pairs if old and new]
    hashed = all(old.code_hash and new.code_hash for old, new in both)
    same = (
        "the same launches and machine code" if hashed else "the same launches, as far as they were recorded"
    )
    old, new = max(both, key=lambda pair: abs(pair[1].time_us - pair[0].time_us))
    return f"{same}; {short_name(new.name)} {_us(old.time_us)} to {_us(new.time_us)} us"


def _named(launches: Sequence[Launch]) -> str:
    longest = sorted(launches, key=lambda launch: -launch.time_us)
    names = [f"{_counted(launch)} ({_us(launch.time_us)} us)" for launch in longest[:_MOST_NAMED]]
    return _listed(names + [f"{len(longest) - _MOST_NAMED} more"] * (len(longest) > _MOST_NAMED))


def _counted(launch: Launch) -> str:
    name = short_name(launch.name)
    several = {"a copy": "copies", "a fill": "fills"}.get(name, f"launches of {name}")
    return name if launch.count == 1 else f"{launch.count} {several}"


def _run(launches: Sequence[Launch]) -> str:
    return "runs" if sum(launch.count for launch in launches) == 1 else "run"


def _listed(items: Sequence[object]) -> str:
    return " and ".join(filter(None, (", ".join(map(str, items[:-1])), str(items[-1]))))


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"


def _us(time_us: float) -> str:
    return f"{time_us:.{int(time_us < 100)}f}"


def _sentences(*texts: str) -> str:
    """A kernel's name is never capitalised, so neither is anything else."""
    return ". ".join(filter(None, texts)) + "."
