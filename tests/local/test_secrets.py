import json
import random
import string
from pathlib import Path
from urllib.parse import quote

import pytest

from nightbench.local.secrets import publishable, without_credentials
from nightbench.local.variables import child_environment


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('File "/cache/my checkout/bench/b.py", line 3', 'File "<mine>/bench/b.py", line 3'),
        ("cannot open /data/alice/weights.pt", "cannot open .../weights.pt"),
        (
            "fetch https://bot:p@ss@localhost/r.git?token=abc failed",
            "fetch https://localhost/r.git?*** failed",
        ),
        ("c++ -I/opt/x/include ssh://u:pa/ss@localhost/r", "c++ -I.../include ssh://localhost/r"),
        ("the key is hunter2hunter2", "the key is <DEPLOY_KEY>"),
        ("\x1b[31mred\x1b[0m\x07", "red"),
        (
            "3/4 of a/b/c at 10 GB/s, see https://localhost/a/b",
            "3/4 of a/b/c at 10 GB/s, see https://localhost/a/b",
        ),
    ],
)
def test_stored_text_holds_no_credentials_or_absolute_paths(text, expected, monkeypatch):
    monkeypatch.setenv("DEPLOY_KEY", "hunter2hunter2")
    assert publishable(text, {Path("/cache"): "home", Path("/cache/my checkout"): "mine"}) == expected


def random_text(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


@pytest.mark.parametrize("name", ["SSHPASS", "MYSQL_PWD", "GPG_PASSPHRASE", "CI_JOB_JWT", "OUR_LITTLE_THING"])
@pytest.mark.parametrize(
    "value", ["hunter2", "correct horse battery", "p@ss/w\\o'rd\"é", "line one\nline two"]
)
def test_the_value_of_any_unknown_variable_is_removed_however_it_is_quoted(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    for quoted in (
        value,
        repr(value)[1:-1],
        json.dumps(value)[1:-1],
        quote(value, safe=""),
        value.split("\n")[0],
    ):
        assert without_credentials(f"login with {quoted} failed") == f"login with <{name}> failed"


@pytest.mark.parametrize("value", ["bot:sesame", "postgresql://bot:sesame@localhost/db"])
def test_a_password_inside_a_value_is_removed_alone_too(monkeypatch, value):
    monkeypatch.setenv("DATABASE", value)
    assert without_credentials("sesame was refused") == "<DATABASE> was refused"


def test_a_passed_variable_is_secret_even_under_a_harmless_name(monkeypatch, project):
    monkeypatch.setenv("TRITON_UNLOCK", "sesame")
    assert without_credentials("sesame") == "sesame"
    project.configure(measure='pass_env = "TRITON_UNLOCK"')
    assert without_credentials("sesame") == "<TRITON_UNLOCK>"


@pytest.mark.parametrize(
    ("before", "token"),
    [
        ("refused ", f"ghp_{random_text(36)}"),
        ("refused ", f"hf_{random_text(34, string.ascii_letters)}"),
        ("refused ", f"eyJ{random_text(33)}.eyJ{random_text(60)}.{random_text(43)}"),
        ("{'Authorization': 'Bearer ", "opaque"),
        ("401 for bearer ", random_text(24)),
        ("password=", random_text(14)),
    ],
    ids=range(6),
)
def test_a_token_from_a_file_is_found_by_its_shape(before, token):
    for _ in range(2):
        assert without_credentials(f"{before}{token} at step 3") == f"{before}*** at step 3"


def test_error_texts_stay_useful(monkeypatch, tmp_path):
    sha = random_text(40, "0123456789abcdef")
    harmless = {
        "GITHUB_SHA": sha,
        "CUDA_MODULE_LOADING": "EAGER",
        "CONDA_DEFAULT_ENV": "pytorch",
        "N": "4096",
    }
    for name, value in (harmless | {"DATA": str(tmp_path), "USE_AUTH": "false", "TEAM": "kernel"}).items():
        monkeypatch.setenv(name, value)
    text = (
        f"pytorch at {sha}: 4096 kernels are false in {tmp_path}, unexpected token 'sm_90', "
        "max_tokens=131072 in sm90_xmma_gemm_bf16bf16_bf16f32_f32_tn_n_tilesize128x128x64"
    )
    assert without_credentials(text) == text


def test_text_that_runs_are_matched_on_does_not_depend_on_unknown_variables(monkeypatch):
    monkeypatch.setenv("DTYPE", "bfloat16")
    monkeypatch.setenv("SSHPASS", "hunter2hunter2")
    params = '{"dtype": "bfloat16", "login": "hunter2hunter2"}'
    assert publishable(params, {}, sure_only=True) == '{"dtype": "bfloat16", "login": "***"}'


def test_a_name_that_may_hold_a_secret_is_withheld_unless_its_value_is_a_setting(monkeypatch, tmp_path):
    secrets = dict.fromkeys(
        ["SSHPASS", "MYSQL_PWD", "GPG_PASSPHRASE", "CI_JOB_JWT", "OTLP_HEADERS"], "hunter2"
    )
    settings = {"CACHE_BYPASS": "1", "L2_BYPASS": "true", "LM_LICENSE_FILE": str(tmp_path)}
    for name, value in (secrets | settings).items():
        monkeypatch.setenv(name, value)
    assert child_environment(["MYSQL_PWD"]).keys() & (secrets | settings) == {"MYSQL_PWD", *settings}
