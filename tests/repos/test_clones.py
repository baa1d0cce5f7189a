"""Repos as people have them: clones, partial clones, SHA-256, Git LFS, another user's."""

import json
import os
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from nights import attempt, new_run
from projects import NIGHTBENCH, Repo, benchmark
from users import ALICE, needs_root

from nightbench import config
from nightbench.doctor import checks
from nightbench.errors import NightbenchError
from nightbench.local import home
from nightbench.publish.commit import publish
from nightbench.repos.ancestry import Ancestry
from nightbench.repos.checkout import check_out, resolve, working_tree


def settings_for(folder, url, rest=""):
    (folder / "nightbench.toml").write_text(f'[repos.mine]\nurl = "{url}"\n{rest}')
    return config.load(folder / "nightbench.toml")


@pytest.fixture
def tree_at(tmp_path):
    return lambda url, ref=None, rest="": check_out(settings_for(tmp_path, url, rest), "mine", ref, [])


@pytest.fixture
def origin(tmp_path):
    return Repo(tmp_path / "origin")


def clone_of(origin, *options):
    origin.git("clone", *options, f"file://{origin.path}", origin.path.with_name("clone"))
    return Repo(origin.path.with_name("clone"))


def test_whatever_git_resolves_in_a_clone_or_a_detached_checkout_can_be_run(origin, tree_at, ssh):
    origin.commit({"k.py": "1"}, "First")
    origin.git("tag", "--annotate", "v1", "--message", "v1")
    origin.commit({"k.py": "2"})
    clone = clone_of(origin)
    clone.commit({"k.py": "mine"})
    ahead = origin.commit({"k.py": "ahead"})
    clone.git("fetch")
    names = ["origin/main", "origin", "origin/HEAD~1", "@{u}", "@", "HEAD@{1}", "FETCH_HEAD", "main^{/First}"]
    for ref in (*names, clone.git("describe")):
        assert tree_at(clone.path, ref).source.sha == clone.git("rev-parse", f"{ref}^{{commit}}"), ref
    assert tree_at(clone.path, ":/First").source.subject == "First"
    clone.git("checkout", "--detach", "v1")
    clone.git("branch", "--delete", "--force", "main")
    for url in (clone.path, ssh.url(origin)):
        tree = tree_at(url, "origin/main", 'build = "git describe > version"')
        assert tree.source.sha == ahead and (tree.root / "version").read_text().startswith("v1-2-g")


def test_a_stash_and_fetched_pull_requests_are_still_not_run(origin, tree_at):
    origin.commit({"k.py": "1"})
    clone = clone_of(origin)
    origin.git("update-ref", "refs/pull/7/head", origin.commit({"k.py": "a stranger's"}))
    origin.git("reset", "--hard", "HEAD~1")
    clone.git("config", "--add", "remote.origin.fetch", "+refs/pull/*/head:refs/remotes/origin/pr/*")
    clone.git("fetch")
    clone.git("fetch", "origin", "refs/pull/7/head:refs/remotes/pull/7/merge")
    clone.write({"k.py": "2"})
    clone.git("stash")
    for ref in ("origin/pr/7", "pull/7/merge", "FETCH_HEAD", "stash"):
        with pytest.raises(NightbenchError, match="is on no branch or tag"):
            tree_at(clone.path, ref)
    assert tree_at(clone.path, "pull/7/merge", 'extra_refs = "refs/remotes/pull/7/merge"').source.sha


@pytest.mark.parametrize(
    "options", [["--filter=blob:none"], ["--filter=tree:0"], ["--filter=blob:none", "--depth=2"]]
)
def test_a_partial_clone_fetches_what_an_old_commit_needs(origin, tree_at, monkeypatch, options):
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    origin.git("config", "uploadpack.allowFilter", "true")
    for text in "123":
        origin.commit({"deep/k.py": text})
    clone = clone_of(origin, *options)
    assert "?" in clone.git("rev-list", "--objects", "--missing=print", "HEAD")
    tree = tree_at(clone.path, "HEAD~1")
    assert (tree.root / "deep/k.py").read_text() == "2" and not tree.source.dirty


@pytest.mark.parametrize("over_ssh", [False, True])
def test_a_sha256_repo_is_checked_out_and_has_an_ancestry(tmp_path, tree_at, ssh, over_ssh):
    repo = Repo(tmp_path / "new", "--object-format=sha256")
    first, second = (repo.commit({"k.py": text}) for text in "12")
    url = ssh.url(repo) if over_ssh else repo.path
    assert [tree_at(url, ref).source.sha for ref in ("main~1", second)] == [first, second]
    assert Ancestry(settings_for(tmp_path, url), "mine").between(first, second) == {second: [first]}


def test_a_submodule_with_update_none_is_left_empty_and_a_clones_own_url_counts(origin, tree_at, tmp_path):
    for name in ("private", "moved"):
        Repo(tmp_path / name).commit({"k.py": name})
        origin.git("submodule", "add", f"../{name}", name)
    origin.git("config", "--file=.gitmodules", "submodule.private.update", "none")
    origin.commit({})
    shutil.rmtree(tmp_path / "private")
    origin.git("config", "submodule.moved.url", (tmp_path / "moved").rename(tmp_path / "elsewhere"))
    root = tree_at(origin.path).root
    assert not any((root / "private").iterdir()) and (root / "moved/k.py").read_text() == "moved"


def test_a_folder_inside_a_repo_is_not_taken_for_that_repo(origin, tree_at):
    origin.commit({"bench/b.py": ""})
    with pytest.raises(NightbenchError, match="is a folder inside a repo"):
        tree_at(origin.path / "bench")


@needs_root
def test_another_users_repo_is_refused_with_gits_cure_and_works_after_it(origin, tmp_path, monkeypatch):
    sha, settings = origin.commit({}), settings_for(origin.path, ".")
    for path in (origin.path, *origin.path.rglob("*")):
        os.chown(path, ALICE, ALICE)

    def published():
        return publish(settings, lambda: {"h100.md": "page"}, new_run([attempt()]), tuple)

    for action in (lambda: resolve(settings, "mine", None), published):
        with pytest.raises(NightbenchError, match=f"safe.directory {origin.path}"):
            action()
    assert not (origin.path / "baselines.git").exists()
    (tmp_path / "gitconfig").write_text(f"[safe]\ndirectory = {origin.path}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    assert check_out(settings, "mine", None, []).source.sha == sha
    assert published().commit == origin.git("rev-parse", "baselines") and not published().changed


@pytest.fixture(params=["set up for the user", "only installed"])
def with_lfs(request, origin, tmp_path, monkeypatch):
    """A repo with two versions of one LFS file, and one of another."""
    if request.param == "set up for the user":
        monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
        origin.git("lfs", "install", "--skip-repo")
    origin.git("lfs", "install", "--local")
    origin.git("lfs", "track", "*.bin")
    origin.commit({"data/a.bin": "old", "data/b.bin": "other", "b.py": ""})
    origin.commit({"data/a.bin": "new"})
    return origin


def test_lfs_files_come_from_the_clone_or_else_from_its_origin(with_lfs, tree_at):
    clone = clone_of(with_lfs)
    for url in (with_lfs.path, clone.path):
        trees = [tree_at(url, ref) for ref in ("HEAD~1", "HEAD")]
        assert [(tree.root / "data/a.bin").read_text() for tree in trees] == ["old", "new"]
        assert not any(tree.source.dirty or tree.lfs_missing for tree in trees)
    clone.git("lfs", "install", "--local")
    clone.commit({"data/a.bin": "never pushed"})
    assert (tree_at(clone.path).root / "data/a.bin").read_text() == "never pushed"


def test_an_lfs_file_that_cannot_be_had_cannot_be_read_and_is_fetched_once_it_can(
    with_lfs, tree_at, tmp_path
):
    (stored,) = (f for f in with_lfs.path.glob(".git/lfs/objects/*/*/*") if f.read_text() == "old")
    stored.rename(tmp_path / "away")
    rest = f'ref = "HEAD~1"\nbenchmarks = "*.py"\nbuild = "echo >> {tmp_path}/builds"'
    for _ in range(2):
        tree = tree_at(with_lfs.path, rest=rest)
        assert tree.lfs_missing == (tree.root / "data/a.bin",) and not tree.source.dirty
        assert not tree.lfs_missing[0].exists() and (tree.root / "data/b.bin").read_text() == "other"
    problem = list(checks._repos(settings_for(tmp_path, with_lfs.path, rest)))[-1]
    assert (problem.level, problem.text) == ("problem", "Git LFS does not give data/a.bin")
    (tmp_path / "away").rename(stored)
    assert (tree_at(with_lfs.path, rest=rest).root / "data/a.bin").read_text() == "old"
    assert (tmp_path / "builds").read_text() == "\n"


def test_a_working_trees_pointer_files_are_known(with_lfs, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_LFS_SKIP_SMUDGE", "1")
    tree = working_tree(settings_for(tmp_path, clone_of(with_lfs).path), "mine")
    assert [file.name for file in tree.lfs_missing] == ["a.bin", "b.bin"]


@pytest.mark.parametrize("command", [["bench"], ["compare", "HEAD~1", "HEAD"]])
def test_only_the_rows_that_read_a_missing_lfs_file_fail_and_they_name_it(project, monkeypatch, command):
    project.repo.git("lfs", "install", "--local")
    project.repo.git("lfs", "track", "*.bin")
    reads = "n == 2 and open(os.path.dirname(__file__) + '/input.bin').read()"
    project.repo.commit(
        {"bench/b.py": benchmark(configs="grid(n=[1, 2])", ours=reads), "bench/input.bin": "data"}
    )
    project.repo.commit({})
    project.repo.write({"bench/input.bin": project.repo.git("show", "HEAD:bench/input.bin") + "\n"})
    shutil.rmtree(project.repo.path / ".git/lfs/objects")
    project.configure("[rerun]\ntimes = 0")
    shown = subprocess.run([*NIGHTBENCH, *command], cwd=project.folder, capture_output=True, text=True).stdout
    failures = [
        line for line in shown.splitlines() if "bench/input.bin is in Git LFS" in line and " | " not in line
    ]
    assert failures and all("n2" in line and "ours" in line for line in failures), shown


def test_a_remote_repos_lfs_files_come_from_its_server_and_its_token_is_not_saved(with_lfs, tree_at):
    class Server(BaseHTTPRequestHandler):
        """Git's dumb protocol, and the batch API of LFS."""

        def do_GET(self):
            file = with_lfs.path / ".git" / self.path.partition("?")[0].removeprefix("/r.git/")
            self.answer(200, file.read_bytes()) if file.is_file() else self.answer(404, b"")

        def do_POST(self):
            objects = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["objects"]
            for wanted in objects:
                path = "{0:.2}/{1:.2}/{0}".format(wanted["oid"], wanted["oid"][2:])
                wanted["actions"] = {"download": {"href": f"http://{address}/r.git/lfs/objects/{path}"}}
            self.answer(
                200 if self.headers["Authorization"] else 401, json.dumps({"objects": objects}).encode()
            )

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Type", "application/vnd.git-lfs+json")
            self.end_headers()
            self.wfile.write(body)

    with_lfs.git("update-server-info")
    with HTTPServer(("127.0.0.1", 0), Server) as server:
        address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        tree = tree_at(f"http://bot:s3cr3t@{address}/r.git", "main")
        server.shutdown()
    assert (tree.root / "data/a.bin").read_text() == "new"
    assert not any(b"s3cr3t" in file.read_bytes() for file in home.folder("").rglob("*") if file.is_file())


def test_in_a_partial_clone_the_pages_grow_from_origins(origin, monkeypatch):
    def published(repo, name):
        return publish(settings_for(repo.path, "."), lambda: {name: name}, new_run([attempt()]), tuple)

    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    origin.git("config", "uploadpack.allowFilter", "true")
    origin.commit({"k.py": ""})
    first, clone = published(origin, "h100.md"), clone_of(origin, "--filter=blob:none")
    published(clone, "b200.md")
    assert clone.git("rev-parse", "baselines^") == first.commit
