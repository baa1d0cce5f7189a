"""Where pages go on the branch: into a folder, or between the markers of somebody's file."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path, PurePosixPath

from ..config import Config
from ..errors import NightbenchError
from ..report.names import page_of, stale
from ..repos.git import Git, GitError

_SECTION = re.compile(
    r"(?P<begin>^<!-- *nightbench:begin *(?P<page>[\w.-]+)? *-->[ \t]*(?P<newline>\r?\n))"
    r"(?:(?!^<!-- *nightbench:).)*?(?P<end>^<!-- *nightbench:end *-->)",
    re.DOTALL | re.MULTILINE,
)


def replaced_texts(config: Config, pages: Collection[str], repo: Path, tip: str) -> Iterator[tuple[str, str]]:
    """What is published now in the places of these pages, each with its path."""
    section_of, folder = config.publish.section_of, PurePosixPath(config.publish.path)
    for path in [section_of] if section_of else [str(folder / name) for name in pages]:
        text = Git(repo, check=False).cat_file("blob", f"{tip}:{path}")
        sections = (section[0] for section in _SECTION.finditer(text) if _chosen(section, pages))
        yield path, "\n".join(sections) if section_of else text


def files_to_commit(
    config: Config, pages: Mapping[str, str], repo: Path, tip: str | None
) -> dict[str, str | None]:
    """The text of each path to write, and None for each to remove."""
    path = config.publish.section_of
    if path is None:
        folder = PurePosixPath(config.publish.path)
        files = _inside(folder, pages, stale(_listing(repo, tip, folder, recursive=True), pages))
        # GitHub Pages would run Jekyll, which fails on a "{{" in a page. Other people's files may need it.
        ours_alone = set(_listing(repo, tip, PurePosixPath())) <= {"", *folder.parts[:1]}
        return files | (
            {".nojekyll": ""} if ours_alone and any(name.endswith(".html") for name in pages) else {}
        )
    try:
        text = Git(repo).cat_file("blob", f"{tip}:{path}", strip_newline_in_stdout=False)
    except GitError:
        raise NightbenchError(f"it has no file {path}, which publish.section_of names") from None
    whole = {name: page for name, page in pages.items() if page_of(name) == name}
    placed = [name for section in _SECTION.finditer(text) for name in _chosen(section, whole)]
    # Plots and linked pages go beside that file, so that its links work.
    folder = PurePosixPath(path).parent
    companions = {name: page for name, page in pages.items() if name not in whole and page_of(name) in placed}
    # Only files that this one linked to are removed: another file of the folder may have its own.
    named = (name for name in _listing(repo, tip, folder) if PurePosixPath(name).stem in text)
    gone = stale(named, {name: pages[name] for name in (*placed, *companions)})
    beside = _inside(folder, companions, [name for name in gone if name not in whole])
    return {path: with_sections(text, whole, path), **beside}


def _inside(folder: PurePosixPath, pages: Mapping[str, str], gone: Iterable[str]) -> dict[str, str | None]:
    files = {name: text for name, text in pages.items() if text} | dict.fromkeys(gone)
    return {str(folder / name): text for name, text in files.items()}


def _listing(repo: Path, tip: str | None, folder: PurePosixPath, *, recursive: bool = False) -> list[str]:
    tree = f"{tip}:{'/'.join(folder.parts)}"
    names = tip and Git(repo, check=False).ls_tree(tree, r=recursive, z=True, name_only=True)
    return names.split("\0") if names else []


def _chosen(section: re.Match[str], pages: Collection[str]) -> list[str]:
    return [name for name in pages if section["page"] in (None, name, PurePosixPath(name).stem)]


def with_sections(text: str, pages: Mapping[str, str], path: str) -> str:
    """Put the pages between the markers. A marker that names a page takes that one alone."""
    filled = 0

    def fill(section: re.Match[str]) -> str:
        nonlocal filled
        chosen = [pages[name] for name in _chosen(section, pages)]
        filled += bool(chosen) or not pages
        body = "\n".join(filter(None, chosen)).replace("\n", section["newline"])
        return section["begin"] + body + section["end"] if chosen else section[0]

    replaced = _SECTION.sub(fill, text)
    if not filled:
        cure = "add the lines <!-- nightbench:begin --> and <!-- nightbench:end -->"
        raise NightbenchError(f"{path} has no section for {', '.join(pages) or 'a page'}; {cure}")
    return replaced
