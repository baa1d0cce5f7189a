import os
from datetime import UTC, datetime
from typing import Annotated

from typer import Exit, Option

from ..errors import NightbenchError, UsageError
from .console import errors, output, progress
from .options import ConfigFile, Kernels, Suite
from .publish import show_publication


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
) -> None:
    """Check out, measure, rerun, store and commit the page."""
    from .. import config as configuration
    from ..history.night import exit_code
    from ..history.store import Store, new_run_id
    from ..host import gpus
    from ..host.interpreter import python_of
    from ..host.prefect_server import prefect_api
    from ..report.terminal import show_results

    # What can be refused at once is, before Prefect takes its seconds to start.
    config, pins = configuration.load(config_file), _pins(pin or [])
    config.check_pins(pins)
    python_of(config)
    gpus.allowed()
    store, run_id = Store(config.store_folder), new_run_id(datetime.now(UTC))
    store.require_writable()

    # Prefect would print every state, and a traceback for every failure that is explained below.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    delivered = failure = None
    try:
        with progress(), prefect_api():
            from ..flows.launch import launch
            from ..flows.nightly import nightly

            delivered = launch(lambda: nightly(config.file, suite, kernels, pins, publish, run_id))
    except NightbenchError as error:
        failure = error
    finished = store.run(run_id)
    if finished is None:
        raise failure or NightbenchError(f"run {run_id} was not stored")
    results = store.results(run_id)
    show_results(output, finished, results)
    output.print(f"\nRun {run_id} is stored in {store.folder}", soft_wrap=True)
    for page in delivered.pages if delivered else ():
        output.print(f"Page: {page}", soft_wrap=True)
    if delivered and delivered.publication:
        show_publication(delivered.publication)
    elif failure:
        errors.print(f"error: {failure}", style="red", soft_wrap=True)
    elif finished.trial:
        output.print(
            "This was a trial: it joins neither history nor the page unless it is run with --publish."
        )
    raise Exit(exit_code(finished, results) or (failure.exit_code if failure else 0))


def _pins(texts: list[str]) -> dict[str, str]:
    pins: dict[str, str] = {}
    for name, separator, ref in (text.partition("=") for text in texts):
        if not separator:
            raise UsageError(f"--pin takes REPO=REF, not {name!r}")
        if pins.setdefault(name, ref) != ref:
            raise UsageError(f"--pin gives two refs for {name!r}")
    return pins
