"""The server that `run` starts, on a machine with a proxy, other users and secrets."""

import os
import random
import string

import pyarrow.parquet as pq
from projects import Repo, benchmark
from proxy import Proxy
from servers.api import Api
from users import ALICE, BOB, as_user, folder_like_tmp, needs_root

from nightbench.flows.runtime import server
from nightbench.local import home

NAMES = ("SSHPASS", "MYSQL_PWD", "GPG_PASSPHRASE", "CI_JOB_JWT", "CUDA_UNLOCK")


def test_a_night_behind_a_proxy_stores_publishes_logs_and_sends_no_secret(
    project, tmp_path, inbox, monkeypatch
):
    seeded = random.Random(0)
    secrets = {name: "".join(seeded.choices(string.ascii_letters, k=12)) for name in (*NAMES, "file")}
    (tmp_path / "token").write_text(secrets["file"])
    token = f"open('{tmp_path}/token').read()"
    quote = f"' '.join(['Authorization: Bearer', {token}, *map(os.getenv, {NAMES})])"
    fails = f"if n == 2: print({quote}); raise RuntimeError('refused ' + {quote})"
    files = {"bench/a.py": benchmark(configs="grid(n=[1, 2], dtype=['bfloat16'])", ours=fails)}
    sha = project.repo.commit(
        files | {"bench/b.py": f"import os\nraise RuntimeError({quote})"}, "Use bfloat16"
    )
    project.configure("[rerun]\ntimes = 0", measure=f"pass_env = {list(NAMES)}")
    for name, value in (
        {name: secrets[name] for name in NAMES} | {"DTYPE": "bfloat16", "BUILT": sha}
    ).items():
        monkeypatch.setenv(name, value)
    with Proxy() as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://{proxy.address}")
        done = project.cli("run", code=3)
    assert not proxy.seen

    stored = [pq.read_table(file).to_pylist() for file in project.folder.glob("results/*/*.parquet")]
    texts = {
        "store": str(stored),
        "branch": Repo(project.folder / "baselines.git", "--bare").git("show", "baselines"),
        "message": "".join(inbox.read()),
        "terminal": done.stdout + done.stderr,
        "Prefect": "".join(f.read_text("latin-1") for f in home.folder("prefect").glob("prefect.db*")),
    }
    for where, text in texts.items():
        assert "SSHPASS" in text and not [name for name in secrets if secrets[name] in text], where
    row = project.results().query("impl == 'ours' and config == 'n2'").iloc[0]
    assert row.reason == "RuntimeError: refused Authorization: Bearer *** " + " ".join(
        f"<{n}>" for n in NAMES
    )
    assert "bfloat16" in str(row.params) and sha in texts["store"] and "Use bfloat16" in texts["store"]
    assert home.folder("prefect").stat().st_mode & 0o077 == 0


def test_the_server_takes_only_the_password_and_a_large_database_starts_afresh(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    with (database := home.folder("prefect") / "prefect.db").open("wb") as old:
        old.truncate(server._LARGEST_DATABASE_BYTES + 1)
    with server.prefect_api() as url:
        for password, status in (
            (None, 401),
            ("nightbench:guess", 401),
            (server.password_file().read_text().strip(), 200),
        ):
            with Api(url, password) as api:
                assert api.post("/logs/filter").status_code == status
        size = database.stat().st_size
        assert size < server._LARGEST_DATABASE_BYTES
        monkeypatch.setattr(server, "_LARGEST_DATABASE_BYTES", 0)
        with server._database_of_bounded_size(database.parent):  # as a second run, while this one lasts
            assert database.exists()


@needs_root
def test_only_its_owner_can_read_the_password(monkeypatch):
    with folder_like_tmp() as folder:
        monkeypatch.setenv("NIGHTBENCH_HOME", str(folder))
        first, again, other = (
            as_user(u, lambda: server.password_file().read_text()) for u in (ALICE, ALICE, BOB)
        )
    assert first == again and len(first) > 40 and isinstance(other, PermissionError)
