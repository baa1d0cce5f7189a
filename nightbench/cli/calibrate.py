from typing import Annotated

from typer import Option

from .console import errors, output, print_json, progress
from .options import ConfigFile, Json, load_config


def calibrate(
    config_file: ConfigFile = None,
    trials: Annotated[int, Option(min=1, max=1000, metavar="N", help="Trials of each comparison.")] = 20,
    processes: Annotated[
        int, Option(min=2, max=100, metavar="N", help="Fresh processes for each real pair.")
    ] = 10,
    as_json: Json = False,
) -> None:
    """Measure how far the timers can be trusted on this card. It takes a few minutes."""
    from ..report.terminal.calibration import show_calibration
    from ..runner.calibration import run_calibration

    with progress():
        found = run_calibration(load_config(config_file), trials, processes)
    if as_json:
        print_json(found)
    show_calibration(errors if as_json else output, found)
