from dataclasses import asdict

from typer import Exit

from .console import output, print_json, progress
from .options import ConfigFile, Json, load_config

_STYLES = {"ok": "green", "note": "yellow", "problem": "red"}


def doctor(config_file: ConfigFile = None, as_json: Json = False) -> None:
    """Say what is missing or mismatched, and the cure."""
    from ..doctor.checks import diagnose

    with progress():
        findings = list(diagnose(load_config(config_file)))
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            output.print(f"{finding.level:8}", style=_STYLES[finding.level], end="")
            output.print(f"{finding.subject}: {finding.text}", soft_wrap=True)
            if finding.cure:
                output.print(f"{'':8}cure: {finding.cure}", soft_wrap=True)
    raise Exit(3 if any(finding.level == "problem" for finding in findings) else 0)
