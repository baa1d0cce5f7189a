"""The size sweep with its plot, host time, and the files that go with a page."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from nights import attempt, store_night

from nightbench.report.names import companion_name, page_of
from nightbench.report.pages import latest_pages
from nightbench.report.site import write_report
from nightbench.store.store import Store

PAGE, PLOT = "nvidia-h100.md", "nvidia-h100.double.sweep-1.svg"
CPU = {"device": "Xeon", "device_uuid": None, "timer": "wall"}
MIB = 2**20


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


def swept(n, ours=None, memory=True, **fields):
    used = {"peak_bytes": 3 * n * MIB, "extra_bytes": n * MIB} if memory else {}
    return attempt(
        f"n{n}",
        times={"theirs": 10 * n, "ours": ours or n, "absent": "skipped"},
        outcomes={"theirs": used, "ours": used | {"path": "emulated"}},
        **{"params": {"n": n}, "views": {"sweep": "n"}} | fields,
    )


def words_of(svg):
    return [text.text for text in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_a_sweep_has_time_and_memory_in_both_modes_and_a_plot(store):
    rows = [swept(4), swept(1), swept(2, "wrong"), swept(1, mode="bwd"), swept(2, mode="bwd", memory=False)]
    store_night(store, rows)
    files = latest_pages(store)
    assert list(files) == [PAGE, PLOT] and f"]({PLOT})" in files[PAGE]
    for part in (
        "Device time in microseconds:\n\n| config | mode | n | ours (emulated) | theirs |\n",
        "| `n1` | fwd | 1 | 1.00us | 10.00us |\n| `n2` | fwd | 2 | wrong | 20.00us |\n| `n4` | fwd |",
        "| `n2` | fwd | 2 | wrong | 6.0 (2.0) |",
        "| `n2` | bwd | 2 | not measured | not measured |",
    ):
        assert part in files[PAGE]
    drawn = set(words_of(files[PLOT]))
    assert drawn >= {"forward", "backward", "device time (us)", "peak memory (MiB)", "ours (emulated)"}


def test_on_a_cpu_a_sweep_has_wall_time_and_no_memory_and_one_size_has_no_plot(store):
    store_night(store, [swept(1, memory=False, **CPU)])
    ((name, text),) = latest_pages(store).items()
    assert name == "xeon.md" and "Wall time in" in text and "Memory is not measured on a CPU." in text


def test_users_text_stays_text_in_every_view_and_plot(store):
    hostile = "_$\\x{$ </text>|`c` *d* [e](f)"
    rows = [
        attempt(
            f"{hostile}{n}{kind}",
            f"../{hostile}",
            times={hostile: n, "ours": 2, "\N{CJK UNIFIED IDEOGRAPH-6838}": 3},
            outcomes={hostile: {"on_cpu": True}, "ours": {"path": f"{hostile}\0"}},
            params={hostile: n, "kind": kind},
            views={"sweep": hostile, "host_time": hostile, "cpu_vs_gpu": hostile},
            timer="wall",
        )
        for n, kind in ((1, hostile), (4, hostile), (4, "other"))
    ]
    store_night(store, rows)
    files = latest_pages(store)
    assert len(files) == 4 and all(re.fullmatch(r"\w[\w.-]+", name) for name in files)
    for name, text in files.items():
        if name.endswith(".svg"):
            assert hostile in words_of(text)
            continue
        tokens = MarkdownIt("commonmark").enable("table").parse(text)
        parts = [part for token in tokens for part in token.children or ()]
        allowed = {"text", "code_inline", "softbreak", "image", "link_open", "link_close"}
        assert {part.type for part in parts} <= allowed
        targets = {part.attrs.get("href") or part.attrs.get("src") for part in parts} - {None}
        assert targets and targets <= files.keys()


def test_kernels_with_like_names_get_files_of_their_own():
    kernels = ["a_b", "a-b", "A_b", "a/b", "\xe9", "\xe8", "x" * 300, "x" * 301]
    names = {companion_name("NVIDIA H100", kernel, "sweep-1.svg") for kernel in kernels}
    assert len(names) == len(kernels) and max(map(len, names)) < 100 and set(map(page_of, names)) == {PAGE}


def test_a_plot_has_the_same_bytes_in_another_process_under_a_users_matplotlibrc(store, tmp_path):
    store_night(store, [swept(1), swept(2)])
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nlines.linewidth: 9\nsavefig.transparent: True")
    script = (
        "import pathlib, sys; from nightbench.store.store import Store;"
        "from nightbench.report import site; assert 'matplotlib' not in sys.modules;"
        "site.write_report(Store(pathlib.Path(sys.argv[1])), None, with_dashboard=False)"
    )
    environment = os.environ | {"MATPLOTLIBRC": str(tmp_path)}
    subprocess.run([sys.executable, "-c", script, store.folder], env=environment, check=True)
    assert (store.folder / "pages" / PLOT).read_text() == latest_pages(store)[PLOT]


def test_a_report_writes_its_plots_and_removes_only_its_own_stale_ones(store, tmp_path):
    first, _ = store_night(store, [swept(1), swept(2)])
    assert (
        write_report(store, first, tmp_path, with_dashboard=False) == [tmp_path / PAGE]
        and (tmp_path / PLOT).exists()
    )
    kept = [tmp_path / name for name in ("nvidia-h100.photo.svg", "b200.double.sweep-1.svg")]
    for path in kept:
        path.touch()
    store_night(store, [attempt(kernel="other")])
    write_report(store, None, tmp_path, with_dashboard=False)
    assert set(tmp_path.glob("*.svg")) == set(kept)


def test_host_time_gives_both_speed_ups_and_none_without_the_named_implementation(store):
    def row(config, theirs):
        hosts = {"theirs": {"host_us": 10.0}, "ours": {"host_us": 40.0}}
        return attempt(
            config, times={"theirs": theirs, "ours": 3}, outcomes=hosts, views={"host_time": "theirs"}
        )

    store_night(store, [row("a", 6), row("b", 9), row("c", "wrong")])
    for part in (
        "| `a` | ours | 40.00us | 3.00us | 0.250x | 2.00x |",
        "| `c` | theirs | wrong | wrong |  |  |\n| `c` | ours | 40.00us | 3.00us |  |  |",
        "over theirs is 0.250x by host time (2 of 3 rows) and 2.00x to 3.00x by device time (2 of 3 rows).",
    ):
        assert part in latest_pages(store)[PAGE]


def test_on_a_cpu_host_time_is_wall_time_alone(store):
    store_night(store, [attempt(times={"theirs": 6, "ours": 3}, views={"host_time": "theirs"}, **CPU)])
    text = latest_pages(store)["xeon.md"]
    assert (
        "only wall time" in text
        and "| `n1` | ours | 3.00us | 2.00x |" in text
        and "by device time" not in text
    )
