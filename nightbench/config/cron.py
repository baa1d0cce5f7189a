"""A cron expression means what Debian's cron takes it to mean. Prefect is given it in its own dialect."""

from datetime import UTC, datetime

from cronsim import CronSim, CronSimError

from ..errors import UsageError


def checked(text: str) -> str:
    if len(text.split()) != 5:
        raise UsageError(f"{text!r} must have five fields, as in '0 2 * * *' for 02:00 every day")
    try:
        next(parsed := CronSim(text, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        raise UsageError(f"{text!r} is no schedule: {str(error).lower() or 'it never comes due'}") from None
    if CronSim.LAST_WEEKDAY in parsed.days:
        raise UsageError(f"Prefect cannot schedule {text!r}: it does not know LW")
    kinds = {type(day) for day in parsed.weekdays}
    if tuple in kinds and (int in kinds or text.split()[2] != "*"):
        raise UsageError(
            f"Prefect cannot schedule {text!r}: a weekday such as 5L or 5#2 takes no other days beside it"
        )
    return " ".join(text.split())


def for_prefect(text: str) -> tuple[str, bool]:
    """The expression with every value listed, and `day_or`: whether either of the two day fields is enough.

    In cron both must hold if one of them starts with *, as in "*/2". Prefect also writes 5L as L5.
    """
    parsed = CronSim(text, datetime.now(UTC))
    days = {"L" if day == CronSim.LAST else day for day in parsed.days}
    weekdays = set(map(_weekday, parsed.weekdays))
    if not parsed.day_and and (days >= set(range(1, 32)) or weekdays >= set(range(7))):
        days, weekdays = set(range(1, 32)), set(range(7))
    fields = (
        (parsed.minutes, range(60)),
        (parsed.hours, range(24)),
        (days, range(1, 32)),
        (parsed.months, range(1, 13)),
        (weekdays, range(7)),
    )
    listed = (
        "*" if values >= set(every) else ",".join(sorted(map(str, values), key=lambda value: value.zfill(2)))
        for values, every in fields
    )
    return " ".join(listed), not parsed.day_and


def _weekday(day: int | tuple[int, int]) -> int | str:
    if isinstance(day, int):
        return day % 7
    return f"L{day[0] % 7}" if day[1] == CronSim.LAST else f"{day[0] % 7}#{day[1]}"
