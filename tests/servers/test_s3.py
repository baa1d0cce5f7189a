"""The store in a bucket of a real S3 server."""

import socket
import subprocess
from base64 import b64encode

import pytest
from projects import NIGHTBENCH, Repo, benchmark, eventually
from proxy import Proxy

from nightbench import NightbenchError, load_attempts, load_results
from nightbench.store.files import UnreadableFile
from nightbench.store.store import Store

STORE = "s3://team/results"
CONFIG = f'[rerun]\ntimes = 0\n[store]\npath = "{STORE}"'


@pytest.mark.usefixtures("prefect")
def test_an_outage_stops_the_run_and_resume_measures_only_what_is_missing(project, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    calls, go_on = tmp_path / "calls", tmp_path / "go on"
    ours = f"print(n, file=open('{calls}', 'a'))\n"
    ours += f"while n == 2 and not os.path.exists('{go_on}'): time.sleep(0.05)"
    project.repo.commit({"bench/b.py": benchmark(configs="grid(n=[1, 2])", ours=ours)})
    project.configure(CONFIG)
    with subprocess.Popen([*NIGHTBENCH, "run"], cwd=project.folder, stderr=subprocess.PIPE, text=True) as run:
        try:
            eventually(
                lambda: calls.exists() and "2" in calls.read_text() and Store(STORE).place.names("attempts")
            )
            s3.stop()
        finally:
            go_on.touch()
        errors = run.communicate()[1]
    assert run.returncode == 3 and f"cannot write to {STORE}" in errors and "Traceback" not in errors
    with pytest.raises(NightbenchError, match=f"cannot read {STORE}"):
        load_results(STORE)
    assert not (project.folder / "baselines.git").exists()

    s3.start()
    calls.unlink()
    project.cli("run", "--resume")
    assert set(calls.read_text().split()) == {"2"}
    assert load_results(STORE).query("impl == 'ours'").status.tolist() == ["ok", "ok"]
    assert sorted(name.split("/")[2] for name in s3.files()) == ["attempts", "ledgers", "rows", "runs"]


@pytest.fixture(scope="class")
def night(shared, s3, prefect_url):
    """A project whose night is in the bucket, as a machine with an empty cache sees it."""
    shared.setenv("PREFECT_API_URL", prefect_url)
    project = shared.project
    project.repo.commit({"bench/b.py": benchmark(configs="grid(n=[1, 2])")})
    project.configure(CONFIG)
    project.cli("run")
    shared.setenv("NIGHTBENCH_HOME", str(shared.folder / "another machine"))
    return project


class TestAStoredNight:
    def test_another_machine_reads_it(self, night):
        assert load_results(f"{STORE}/").query("impl == 'ours'").status.tolist() == ["ok", "ok"]
        assert set(load_attempts(STORE).config) == {"n1", "n2"}

    def test_another_machine_makes_the_same_page(self, night):
        night.cli("report", "--out", "pages")
        assert "Nothing to commit" in night.cli("publish").stdout
        (page,) = night.folder.glob("pages/*.md")
        pages = Repo(night.folder / "baselines.git", "--bare")
        assert pages.git("show", f"baselines:baselines/{page.name}") == page.read_text().strip()

    def test_a_misspelt_folder_is_not_taken_for_an_empty_history(self, night):
        with pytest.raises(NightbenchError, match="is not a folder of results"):
            load_results("s3://team/misspelt")

    def test_a_damaged_file_is_read_again_once_it_is_restored(self, night, tmp_path, monkeypatch):
        place = Store(STORE).place
        (name,) = (f"rows/{name}" for name in place.names("rows"))
        whole = place.file(name).read_bytes()
        place.write(name, whole[:-300] + bytes(300))
        monkeypatch.setenv("NIGHTBENCH_HOME", str(tmp_path))
        with pytest.warns(UnreadableFile):
            assert load_results(STORE).empty
        place.write(name, whole)
        assert len(load_results(STORE)) == 4

    def test_an_absent_bucket_is_named(self, night):
        with pytest.raises(NightbenchError, match="cannot store results in s3://absent/results"):
            Store("s3://absent/results").place.require_writable()
        with pytest.raises(NightbenchError, match="s3://absent/results does not exist"):
            Store("s3://absent/results").latest_run()

    def test_pages_are_not_written_to_a_folder_named_after_a_url(self, night):
        assert "not a URL" in night.cli("report", "--out", "s3://team/pages", code=2).stderr
        assert not (night.folder / "s3:").exists()

    def test_credentials_in_the_uri_are_refused_and_not_shown(self, night, s3):
        with pytest.raises(NightbenchError, match="takes no credentials") as refusal:
            load_results(f"s3://nightbench:{s3.secret}@team/results")
        assert s3.secret not in str(refusal.value)

    def test_a_wrong_secret_is_not_taken_for_an_empty_history(self, night, monkeypatch):
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not the secret")
        with pytest.raises(NightbenchError, match=f"cannot read {STORE}"):
            Store(STORE).runs()

    def test_the_store_follows_the_proxy_but_not_to_loopback_or_into_no_proxy(self, night, s3, monkeypatch):
        with Proxy(s3.port) as proxy, socket.socket() as deaf:
            monkeypatch.setenv("http_proxy", f"http://me:p%40ss@{proxy.address}")
            monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
            assert len(load_results(STORE)) == 4 and not proxy.seen
            deaf.bind(("127.0.0.2", 0))  # It stands for a host that only the proxy can reach.
            host, login = f"127.0.0.2:{deaf.getsockname()[1]}", f"Basic {b64encode(b'me:p@ss').decode()}"
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{host}")
            Store(STORE).place.require_writable()
            assert len(load_results(STORE)) == 4
            assert {(seen[0], seen[2]) for seen in proxy.seen} == {(host, login)}
            monkeypatch.setenv("no_proxy", "127.0.0.0/24")
            with pytest.raises(NightbenchError, match=f"cannot read {STORE}"):
                load_results(STORE)

    def test_the_bucket_can_be_named_in_the_host(self, night, s3, monkeypatch):
        with Proxy(s3.port) as front:
            monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://localhost:{front.server_port}")
            monkeypatch.setenv("AWS_S3_ADDRESSING_STYLE", "virtual")
            Store(STORE).place.require_writable()
            assert len(load_results(STORE)) == 4
            assert {host for host, *_ in front.seen} == {f"team.localhost:{front.server_port}"}
