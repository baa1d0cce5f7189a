import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ..errors import UsageError
from .console import output, print_json, progress
from .options import ConfigFile, Json, MovingRepo, Only, load_config, local_path


def explain(
    ref_a: Annotated[str, Argument(metavar="REF_A", help="A branch, tag or commit.")],
    kernel: Annotated[str, Option("--kernel", metavar="NAME", help="The kernel to look into.")],
    ref_b: Annotated[str | None, Argument(metavar="REF_B", help="Default: describe REF_A alone.")] = None,
    config_file: ConfigFile = None,
    repo: MovingRepo = None,
    only: Only = None,
    mode: Annotated[str | None, Option("--mode", metavar="MODE", help="Only this mode, such as bwd.")] = None,
    impl: Annotated[str | None, Option("--impl", metavar="NAME", help="Default: a candidate.")] = None,
    out: Annotated[
        Path | None,
        Option(
            parser=local_path,
            metavar="DIR",
            help="For the code, diffs and traces. Default: a temporary folder.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show why two commits differ on one row, or where one commit's time goes."""
    from ..compare.explain import explain as explaining
    from ..report.terminal.explanation import show_explanation
    from ..runner.plan import Selection

    config = load_config(config_file)
    try:
        folder = (out or Path(tempfile.mkdtemp(prefix="nightbench-explain-"))).absolute()
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {out}: {error.strerror}") from None
    wanted = explaining.Wanted(Selection([kernel], only=only), mode, impl)
    with progress():
        explanation = explaining.explain(config, repo, ref_a, ref_b, wanted, folder)
    if as_json:
        print_json(asdict(explanation))
    else:
        show_explanation(output, explanation)
