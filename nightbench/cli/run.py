import contextlib
import importlib
import os
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from ..errors import NightbenchError, UsageError
from .console import output, progress, show_error
from .options import ConfigFile, Kernels, Suite, load_config, open_store
from .publish import show_publication

if TYPE_CHECKING:
    from ..config import Config
    from ..flows.delivery import Delivery


def run(
    config_file: ConfigFile = None,
    suite: Suite = None,
    kernels: Kernels = None,
    pin: Annotated[
        list[str] | None, Option(metavar="REPO=REF", help="Measure another ref, as a trial. Repeatable.")
    ] = None,
    publish: Annotated[
        bool | None,
        Option("--publish/--no-publish", help="Commit the pages. Default: yes, unless it is a trial."),
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Finish this host's last unfinished run, if there is one.")
    ] = False,
) -> None:
    """Check out, measure, rerun, store and commit the page."""
    from ..doctor.checks import refuse_at_once
    from ..flows.runtime import internals
    from ..flows.runtime.server import prefect_api
    from ..publish import outbox
    from ..records import Request

    pins = _pins(pin or [])
    request = Request.of(pins, kernels, suite, publish)
    with outbox.failure_told(unless=lambda _: request.trial):  # Under cron, a typo would silence every night.
        config = load_config(config_file)
    config.check_pins(pins)
    config.hand_to_flows()
    # Prefect would print every state, and a traceback for every failure that is explained below.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    parameters = {"pins": pins, "kernels": kernels, "suite": suite, "publish": publish, "resume": resume}

    def while_the_server_starts() -> None:
        internals.import_engine()
        for module in ("nightbench.flows.runtime.launch", "pandas"):  # PyArrow imports it at first use.
            importlib.import_module(module)

    with progress(), contextlib.ExitStack() as stack:
        # Once the flow has started, it tells of its own failures.
        with outbox.failure_told(unless=lambda _: request.trial):
            refuse_at_once(config)
            stack.enter_context(prefect_api(meanwhile=while_the_server_starts))
            from ..flows.runtime.launch import launch, require_server, send_last_records

            require_server()
        outcome: Delivery | NightbenchError
        try:
            outcome = launch(parameters)
        except NightbenchError as error:
            outcome = error
        finally:
            all_sent = send_last_records()  # After a bug of ours too, while the server is still there.
    if isinstance(outcome, NightbenchError):
        show_error(outcome)
    else:
        _show(config, outcome)
    if not all_sent:
        os._exit(outcome.exit_code)  # Prefect's exit hooks would try a dead server for many minutes.
    raise Exit(outcome.exit_code)


def _show(config: "Config", delivery: "Delivery") -> None:
    from ..report.terminal.results import show_results
    from ..runner.stopwatch import Stopwatch

    ((finished, results),) = delivery.nights
    show_results(output, finished, results)
    took_s, stored = Stopwatch().total_s, f"is stored in {open_store(config)}"
    output.print(f"\nRun {finished.run_id} took {took_s:.0f} s in all, and {stored}", soft_wrap=True)
    for page in delivery.pages:
        output.print(f"Page: {page}", soft_wrap=True)
    if delivery.publication:
        show_publication(delivery.publication)
    elif delivery.failure:
        show_error(delivery.failure)
    elif finished.trial:
        output.print(
            "This was a trial: it joins neither history nor the page unless it is run with --publish."
        )


def _pins(texts: list[str]) -> dict[str, str]:
    pins: dict[str, str] = {}
    for name, separator, ref in (text.partition("=") for text in texts):
        if not separator:
            raise UsageError(f"--pin takes REPO=REF, not {name!r}")
        if pins.setdefault(name, ref) != ref:
            raise UsageError(f"--pin gives two refs for {name!r}")
    return pins
