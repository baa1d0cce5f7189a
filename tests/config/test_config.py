import pytest

from nightbench import config
from nightbench.errors import UsageError

DESIGNED = """
[repos.mykernels]
url = "../mykernels"
ref = "main"
benchmarks = ["bench/*.py"]
pythonpath = ["."]
build = "make"

[measure]
python = ".venv/bin/python"
timeout_s = 300
timer = "cupti"

[rerun]
below = 0.95
times = 2

[store]
path = "results"

[publish]
url = "../docs.git"
branch = "baselines"
path = "baselines"
"""


def load(folder, text, encoding="utf-8"):
    (folder / "nightbench.toml").write_bytes(text.encode(encoding))
    return config.load(folder / "nightbench.toml")


def test_paths_start_from_the_file_which_is_found_from_below(tmp_path, monkeypatch):
    load(tmp_path, DESIGNED)
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    found = config.load()
    assert found.store_location == tmp_path / "results"
    assert found.location(found.repos["mykernels"].url) == str(tmp_path.parent / "mykernels")
    assert found.location("git@localhost:team/repo.git") == "git@localhost:team/repo.git"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + DESIGNED,
        DESIGNED.replace("\n", "\r\n"),
        DESIGNED.replace('"cupti"', '"CUPTI"'),
        DESIGNED.replace('["bench/*.py"]', '"./bench/*.py"'),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, text):
    clean, other = load(tmp_path, DESIGNED), load(tmp_path, text)
    assert (other.repos, other.measure.method()) == (clean.repos, clean.measure.method())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[measure]\ntimeout = 3", "unknown key measure.timeout; did you mean 'timeout_s'?"),
        ("[repos.a]\nurl = '.'\nbenchmark = []", "unknown key repos.a.benchmark; did you mean 'benchmarks'?"),
        *(
            (f"[repos.a]\nurl = '.'\n[repos.a.self_timed.k]\ncommand = 'x'\n{line}", message)
            for line, message in (
                ("unit = 'MiB'", "memory has memory_unit"),
                ("memory_unit = 'ms'", "'ms' is no unit of memory"),
                ("env.CUDA_VISIBLE_DEVICES = '1'", "nightbench sets it to the leased GPU"),
                ("modes.backward = '*'", "k.modes.backward: Input should be 'fwd', 'bwd' or 'fwd_bwd'"),
                ("args = '\"a'", "k.args: No closing quotation"),
            )
        ),
        ("[repos.a]\nURL = '.'", "did you mean 'url'?"),
        ("[repos.a]\nurl = '.'\nbranch = 'main'", "did you mean 'ref'?"),
        ("[pubish]", "unknown key pubish; did you mean 'publish'?"),
        ("[rerun]\nzzz = 1", "the valid keys are below, times"),
        ("timer = 'wall'", "'timer' belongs in [measure]"),
        ("[repos]\nurl = '.'", "must be a table, such as [repos.NAME]"),
        ("[repos.a]\nref = 'main'", "repos.a.url is missing"),
        ("[repos.a]\nurl = '.'\nref = '--upload-pack=x'", "repos.a.ref: '--upload-pack=x' is refused"),
        ("[repos.a]\nurl = '.'\nref = 1234567", "repos.a.ref: Input should be a valid string"),
        ("[repos.a]\nurl = '.'\npythonpath = ['../elsewhere']", "stays inside the repo"),
        ("[repos.a]\nurl = '.'\nbenchmarks = ['b/**.py']", "must stand alone"),
        ("[publish]\npath = '/etc'", "stays inside the repo"),
        ("[measure]\ntimer = 'cupty'", "timer is one of cupti, proton"),
        ("[measure]\nrepeat = 0", "repeat must be from 1 to 100000"),
        ("[rerun]\nbelow = nan", "rerun.below"),
        ("[rerun]\nbelow = 0,95", "not valid TOML"),
    ],
)
def test_a_mistake_names_itself(tmp_path, text, message):
    with pytest.raises(UsageError) as raised:
        load(tmp_path, text)
    assert message in str(raised.value)


def test_an_unreadable_file_says_why(tmp_path):
    with pytest.raises(UsageError, match="not UTF-8"):
        load(tmp_path, DESIGNED, "utf-16")
    with pytest.raises(UsageError, match="No such file"):
        config.load(tmp_path / "absent.toml")
