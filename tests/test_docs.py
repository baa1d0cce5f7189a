"""The documentation's examples run, and its figures and links are real."""

import re
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

import pytest
from projects import cli

from nightbench import config, load_attempts, load_results
from nightbench.config.tables import Measure, Publish, Repo, Rerun
from nightbench.report.pages import latest_pages
from nightbench.report.snapshot import latest_snapshots
from nightbench.report.tables import tables
from nightbench.store.store import Store

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
STORES = ["results", "results/sustained"]


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", ["README.md", "docs/benchmarks.md", "docs/views.md"])
def test_example_benchmarks_pass(page, tmp_path):
    (tmp_path / "example.py").write_text(example(page, "python"))
    assert (
        "geometric mean, 1 of 1 rows"
        in cli(tmp_path, "bench", "example.py", "--only", "n1024", "--repeat", "2").stdout
    )


def test_the_example_of_loading_results_prints_ratios(monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    exec(example("docs/results.md", "python"), {})
    assert re.search(r"\d{4}-\d\d-\d\d .* \d\.\d+", capsys.readouterr().out)


def test_the_example_config_loads(tmp_path):
    (tmp_path / "nightbench.toml").write_text(example("docs/configuration.md", "toml"))
    assert list(config.load(tmp_path / "nightbench.toml").repos) == ["mycompiler", "mykernels"]


def test_the_configs_of_the_adoption_guide_load(tmp_path):
    names = []
    for text in re.findall(r"<<'END'\n(.*?)^END", (ROOT / "docs/adopting.md").read_text(), re.S | re.M):
        (tmp_path / "nightbench.toml").write_text(text)
        names += config.load(tmp_path / "nightbench.toml").repos
    assert names == ["liger", "fla"]


def test_every_config_key_and_column_is_documented():
    keys = [key for table in (Repo, Measure, Rerun, Publish) for key in table.model_fields]
    for page, names in (("configuration", keys), ("results", load_results(ROOT / "results"))):
        text = (ROOT / "docs" / f"{page}.md").read_text()
        assert [name for name in names if f"{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("folder", STORES)
def test_published_results_open_whole_and_give_the_published_page(folder):
    store = Store(ROOT / folder)
    assert load_attempts(store.folder).query("status != 'skipped'").samples_us.map(len).min() > 0
    files = latest_pages(store)
    published = {path.name: path.read_text() for path in (store.folder / "pages").iterdir() if path.is_file()}
    assert published.keys() == files.keys()
    for name in files:
        assert (
            name.endswith(".svg") or published[name] == files[name]
        )  # Plots vary with matplotlib's version.


def figures_in(page):
    """Means with their lowest ratios: the last two of any run of cells with three decimals."""
    text = (ROOT / page).read_text()
    return set(re.findall(r"\| (\d+\.\d{3}) \| (\d+\.\d{3}) (?=\|(?! \d\.\d{3} ))", text))


def test_the_ratios_in_the_docs_are_those_of_the_published_runs():
    snapshots = [snapshot for folder in STORES for snapshot in latest_snapshots(Store(ROOT / folder))]
    # The docs set the scan against its yardstick, not its baseline.
    shown = ([result for result in each.results if result.kernel != "cumsum"] for each in snapshots)
    families = [table.ratios for results in shown for table in tables(results) if not table.compares_devices]
    measured = {(f"{geometric_mean(ratios):.3f}", f"{min(ratios):.3f}") for ratios in families}
    assert set() < figures_in("README.md") <= figures_in("docs/kernel-design.md") == measured


def test_the_nights_agree_as_the_docs_say():
    command = [sys.executable, "benchmarks/nights.py", "results"]
    table = subprocess.check_output(command, cwd=ROOT, text=True).partition("\n\n")[2]
    assert "| all |" in table and table in (ROOT / "docs/statistics.md").read_text()
