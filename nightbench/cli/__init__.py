"""The command line, a file for each verb. Verbs import what they need, so that `--help` is quick."""

import gc
import signal
import sys
import traceback
import warnings

import typer

from .. import __version__
from ..errors import NightbenchError
from ..local.proxies import exempt_loopback
from ..local.secrets import without_credentials
from . import (
    accept,
    backfill,
    bench,
    bisect,
    calibrate,
    compare,
    doctor,
    explain,
    export,
    forget,
    import_files,
    init,
    list_rows,
    publish,
    report,
    run,
    serve,
)
from .console import show_error, warn

app = typer.Typer(
    help="Nightly GPU kernel benchmarks that a team can believe.",
    epilog="Exit codes: 0 complete, 1 wrong or regressed, 2 bad usage or config, 3 incomplete.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _verb in (
    run.run,
    bench.bench,
    compare.compare,
    bisect.bisect,
    backfill.backfill,
    explain.explain,
    accept.accept,
    forget.forget,
    serve.serve,
    report.report,
    publish.publish,
    init.init,
    doctor.doctor,
    calibrate.calibrate,
):
    app.command()(_verb)
app.command("list")(list_rows.list_rows)
app.command("import")(import_files.import_files)
app.command()(export.export)


@app.callback(invoke_without_command=True)
def _version(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    if version:
        print(f"nightbench {__version__}")
        raise typer.Exit


def main() -> None:
    gc.set_threshold(50_000)  # At the default, a fifth of Prefect's import goes to looking for garbage.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    exempt_loopback()
    warnings.showwarning = lambda message, *_, **__: warn(str(message))
    try:
        app(prog_name="nightbench")
    except NightbenchError as error:
        show_error(error)
        sys.exit(error.exit_code)
    except OSError as error:
        show_error(without_credentials(str(error)))
        sys.exit(NightbenchError.exit_code)
    except Exception:
        # A bug of ours. Python's own exit code, 1, would read as a wrong kernel.
        print(without_credentials(traceback.format_exc()), end="", file=sys.stderr)
        sys.exit(NightbenchError.exit_code)
