import glob
import os
import re
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument

from ..errors import UsageError
from .console import output


def init(folder: Annotated[Path, Argument(metavar="DIR", help="Default: this folder.")] = Path()) -> None:
    """Write a starter config and benchmark."""
    from ..config import FILE_NAME
    from ..report import templating
    from ..repos.git import Git, identity, work_tree_of

    files = {FILE_NAME: "starter_config.j2", "bench/softmax.py": "starter_benchmark.j2"}
    for name in files:
        if (folder / name).exists():
            raise UsageError(f"{folder / name} exists already; nothing was written")
    (folder / "bench").mkdir(parents=True, exist_ok=True)
    here, existing_repo = folder.resolve(), work_tree_of(folder)
    root = existing_repo or here
    if not existing_repo:
        Git(here).init(initial_branch="main")
    store = "nightbench-results" if (here / "results").exists() else "results"  # The user's is left alone.
    # Every file that matches is imported, which would run the user's own scripts in that folder.
    pattern = "bench/softmax.py" if any((here / "bench").glob("*.py")) else "bench/*.py"
    values = {
        "store": store,
        "name": re.sub(r"[^A-Za-z0-9_]+", "_", root.name).strip("_") or "kernels",
        "url": os.path.relpath(root, here),
        "ref": Git(root, check=False).branch(show_current=True) or "HEAD",
        "pattern": str(Path(glob.escape(str(here.relative_to(root))), pattern)),
    }
    for name, template in files.items():
        text = templating.render(template, **values)
        (folder / name).write_text(text, encoding="utf-8")
        output.print(f"Wrote {folder / name}")
    # Untracked results would mark the working tree dirty, and `git add .` would commit them.
    (here / store).mkdir(exist_ok=True)
    if not (here / store / ".gitignore").exists():
        (here / store / ".gitignore").write_text("*\n")
    steps = [] if here == Path.cwd() else [f"cd {shlex.quote(str(folder))}"]
    steps.append("nightbench bench  # the working tree, now")
    if existing_repo:  # Its HEAD and index are the user's.
        steps.append(f"git add {' '.join(files)} && git commit -m 'Add a benchmark'")
    else:
        if not (here / ".gitignore").exists():
            (here / ".gitignore").write_text(f"/{store}/\n__pycache__/\n")
        Git(here).add("--", ".gitignore", *files, force=True)
        Git(here).commit(message="Add a benchmark", env=identity(here))
        output.print("Made a git repo and committed them, since a run measures commits.")
    steps.append("nightbench run    # the latest commit, to a committed page")
    output.print("\n  ".join(["Next:", *steps]))
