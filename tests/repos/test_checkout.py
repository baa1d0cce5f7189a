import logging

import pytest
from projects import Repo

from nightbench.errors import NightbenchError, UsageError
from nightbench.local import home
from nightbench.method import Method
from nightbench.repos.checkout import check_out
from nightbench.repos.repository import Mirror
from nightbench.runner.workspace import Workspace


@pytest.fixture
def log(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("nightbench"), "propagate", True)  # A command turns it off.
    caplog.set_level(logging.INFO, "nightbench")
    return caplog


def tree_of(project, pin=None, **settings):
    return check_out(project.configure(**{"benchmarks": "[]"} | settings), "mine", pin, [])


def jit_cache(project, tree):
    return Workspace(project.configure(), [tree], Method()).environment()["TRITON_CACHE_DIR"]


def test_every_kind_of_ref_gives_its_commit_and_not_the_working_tree(project):
    first = project.repo.commit({"k.py": "1"}, "First | `one`")
    project.repo.git("tag", "--annotate", "v1", "--message", "v1")
    second = project.repo.commit({"k.py": "2"})
    project.repo.write({"k.py": "uncommitted"})
    for ref, sha in {
        "main": second,
        "HEAD": second,
        "v1": first,
        first: first,
        first[:8]: first,
        "HEAD~1": first,
    }.items():
        tree = tree_of(project, ref)
        assert (tree.source.sha, tree.source.dirty) == (sha, False)
        assert (tree.root / "k.py").read_text() == ("1" if sha == first else "2")
    assert tree.source.subject == "First | `one`" and tree.source.committed_at


def test_a_shallow_clone_with_a_detached_head_works(project, tmp_path):
    origin = Repo(tmp_path / "origin")
    origin.commit({"k.py": "1"})
    sha = origin.commit({"k.py": "2"})
    project.repo.git("fetch", "--depth=1", f"file://{origin.path}", "main")
    project.repo.git("checkout", "--detach", "FETCH_HEAD")
    # A resumed run and a fleet's hosts ask for it by its SHA.
    assert [tree_of(project, ref).source.sha for ref in ("HEAD", sha)] == [sha, sha]
    project.repo.git("branch", "main")
    project.repo.git("symbolic-ref", "HEAD", "refs/heads/unborn")
    assert tree_of(project, "main").source.sha == sha
    with pytest.raises(NightbenchError, match="no branch, tag or commit 'HEAD'"):
        tree_of(project, "HEAD")


def test_a_misspelt_or_ambiguous_ref_is_an_error_and_never_head(project):
    project.repo.commit({})
    project.repo.git("branch", "release")
    project.repo.commit({})
    project.repo.git("tag", "release")
    with pytest.raises(NightbenchError, match=r"no branch, tag or commit 'mian'.*did you mean 'main'"):
        tree_of(project, "mian")
    with pytest.raises(NightbenchError, match="both a branch and a tag"):
        tree_of(project, "release")


def test_a_ref_before_the_first_commit_says_how_far_history_goes(project):
    project.repo.commit({})
    project.repo.commit({})
    with pytest.raises(NightbenchError, match=r"'HEAD~20' is before the history .* ends at HEAD~1$"):
        tree_of(project, "HEAD~20")


def test_an_unknown_ref_is_bad_usage_only_if_it_was_typed(project):
    project.repo.commit({})
    for pin, code in (("mian", 2), (None, 3), ("1" * 40, 3)):
        with pytest.raises(NightbenchError, match="no branch, tag or commit") as caught:
            tree_of(project, pin, ref="deleted")
        assert caught.value.exit_code == code


def test_a_commit_is_not_said_to_be_itself(project, log):
    sha = project.repo.commit({})
    tree_of(project, sha), tree_of(project, "main")
    assert log.messages == [f"mine: main is {sha[:12]}"]


def test_a_pin_that_was_force_pushed_away_is_refused_even_from_the_cache(project):
    project.repo.commit({})
    gone = project.repo.commit({"k.py": "1"})
    tree_of(project, gone)
    project.repo.git("reset", "--hard", "HEAD~1")
    with pytest.raises(NightbenchError, match=f"'{gone}' is on no branch or tag"):
        tree_of(project, gone)


def test_pull_request_refs_run_only_while_the_config_allows_them(project):
    project.repo.commit({})
    sha = project.repo.commit({"k.py": "1"})
    project.repo.git("update-ref", "refs/pull/7/head", sha)
    project.repo.git("reset", "--hard", "HEAD~1")
    assert tree_of(project, "refs/pull/7/head", repo='extra_refs = "refs/pull/*/head"').source.sha == sha
    with pytest.raises(NightbenchError, match="extra_refs"):
        tree_of(project, "refs/pull/7/head")


def test_commits_that_differ_in_a_nested_submodule_share_no_code_and_no_cache(project, tmp_path):
    inner, outer = Repo(tmp_path / "inner"), Repo(tmp_path / "outer")
    shas = [inner.commit({"tile.h": text}) for text in ("64", "128")]
    outer.git("submodule", "add", "../inner", "in ner")
    outer.commit({})
    project.repo.git("submodule", "add", "../outer", "third_party/outer")
    trees = []
    for sha in shas:
        outer.git("-C", "in ner", "checkout", sha)
        project.repo.git("-C", "third_party/outer", "fetch", "origin", outer.commit({}))
        project.repo.git("-C", "third_party/outer", "checkout", "FETCH_HEAD")
        trees.append(tree_of(project, project.repo.commit({})))
    assert [(tree.root / "third_party/outer/in ner/tile.h").read_text() for tree in trees] == ["64", "128"]
    assert [tree.source.submodules[1] for tree in trees] == [
        f"third_party/outer/in ner {sha}" for sha in shas
    ]
    assert jit_cache(project, trees[0]) != jit_cache(project, trees[1])


def test_a_build_runs_once_for_each_commit_and_toolchain_without_credentials(project, tmp_path, monkeypatch):
    for name in (
        "GITHUB_TOKEN",
        "AWS_ACCESS_KEY_ID",
        "SSH_AUTH_SOCK",
        "PREFECT_API_KEY",
        "HF_TOKEN",
        "MAX_TOKENS",
    ):
        monkeypatch.setenv(name, f"value of {name}")
    monkeypatch.setenv("REMOTE", "https://user:value@localhost/x")
    count = tmp_path / "builds"
    settings = {"repo": f'build = "echo >> {count}; env > seen"', "measure": 'pass_env = ["HF_TOKEN"]'}
    project.repo.commit({})
    tree = tree_of(project, **settings)
    assert tree_of(project, **settings) == tree and count.read_text() == "\n"
    seen = (tree.root / "seen").read_text().splitlines()
    assert sorted(line.split("=")[0] for line in seen if "=value of" in line or ":value@" in line) == [
        "HF_TOKEN",
        "MAX_TOKENS",
    ]
    project.repo.commit({})
    tree_of(project, **settings)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0")
    tree_of(project, **settings)
    assert count.read_text() == "\n" * 3


@pytest.mark.parametrize(
    ("build", "message"),
    [
        ('build = "echo no rule; exit 2"', "(?s)exited with code 2.*no rule"),
        ('build = "sleep 60"\nbuild_timeout_s = 0.2', "still running"),
    ],
)
def test_a_failed_build_is_reported_and_not_cached(project, build, message):
    project.repo.commit({})
    for _ in range(2):
        with pytest.raises(NightbenchError, match=message):
            tree_of(project, repo=build)


def test_a_cached_checkout_that_was_edited_is_made_again(project, log):
    project.repo.commit({"k.py": "pinned"})
    (tree_of(project).root / "k.py").write_text("edited")
    assert (tree_of(project).root / "k.py").read_text() == "pinned"
    assert "these files were edited: k.py" in log.text


def test_the_locks_of_a_killed_git_do_not_stop_the_next_fetch(project, ssh):
    project.repo.commit({})
    (mirror := Mirror(ssh.url(project.repo))).resolve("main")
    for lock in ("config.lock", "shallow.lock", "refs/heads/main.lock"):
        (mirror.path / lock).touch()
    assert project.repo.commit({}) == mirror.resolve("main")


def test_uncommitted_benchmarks_are_pointed_out(project):
    project.repo.commit({})
    project.repo.write({"bench/b.py": ""})
    with pytest.raises(UsageError, match="commit those files"):
        tree_of(project, benchmarks='["bench/*.py"]')


def test_a_token_in_a_url_reaches_neither_the_error_nor_the_cache(tmp_path, monkeypatch):
    url, repo = "https://bot:s3cr3t-token@localhost/team/", Repo(tmp_path / "kernels")
    sha = repo.commit({})
    (tmp_path / "gitconfig").write_text(f'[url "{tmp_path}/"]\ninsteadOf = {url}\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    mirror = Mirror(url + "kernels")
    mirror.check_out(mirror.resolve("main"), home.folder("checkouts") / sha)
    with pytest.raises(NightbenchError, match="cannot fetch https://localhost/team/absent") as raised:
        Mirror(url + "absent").resolve("main")
    assert "s3cr3t" not in str(raised.value)
    assert not any(b"s3cr3t" in file.read_bytes() for file in home.folder("").rglob("*") if file.is_file())
