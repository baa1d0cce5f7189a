import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from nights import attempt, new_run, store_night
from projects import Repo

from nightbench import config
from nightbench.errors import NightbenchError
from nightbench.publish import commit as publishing
from nightbench.publish.placement import with_sections
from nightbench.report.pages import latest_pages
from nightbench.store.store import Store

RUN = new_run([attempt()])


def publish(folder, pages, settings=""):
    (folder / "nightbench.toml").write_text(f"[publish]\n{settings}")
    return publishing.publish(config.load(folder / "nightbench.toml"), lambda: pages, RUN, held=tuple)


@pytest.fixture
def remote(tmp_path):
    return Repo(tmp_path / "docs.git", "--bare")


def test_the_users_head_index_and_files_are_untouched_and_publishing_again_adds_nothing(tmp_path):
    repo = Repo(tmp_path)
    repo.commit({"a": "1", "b": "1", "nightbench.toml": "[publish]\n"})
    repo.write({"a": "staged"})
    repo.git("add", "a")
    repo.write({"b": "unstaged"})

    def state():
        return [
            (tmp_path / name).read_bytes()
            for name in (".git/HEAD", ".git/refs/heads/main", ".git/index", "a", "b")
        ]

    before = state()
    first, again = publish(tmp_path, {"h100.md": "page"}), publish(tmp_path, {"h100.md": "page"})
    assert state() == before
    assert (first.changed, again.changed, again.commit) == (True, False, first.commit)
    assert repo.git("ls-tree", "-r", "--name-only", "baselines") == "baselines/h100.md"
    assert repo.git("log", "--format=%an", "baselines") == "nightbench"


def test_in_a_fresh_clone_the_branch_grows_from_origins(tmp_path):
    origin = Repo(tmp_path / "origin")
    origin.commit({})
    first = publish(origin.path, {"h100.md": "old"})
    origin.git("clone", ".", tmp_path / "clone")
    publish(tmp_path / "clone", {"h100.md": "new"})
    assert Repo(tmp_path / "clone").git("rev-parse", "baselines^") == first.commit


def test_outside_any_repo_a_new_one_is_made(tmp_path):
    assert publish(tmp_path, {"h100.md": "page"}).repo == str(tmp_path / "baselines.git")
    assert Repo(tmp_path / "baselines.git", "--bare").git("show", "HEAD:baselines/h100.md") == "page"


def test_a_checked_out_branch_is_refused_even_where_git_would_update_it(tmp_path):
    repo = Repo(tmp_path)
    head = repo.commit({"nightbench.toml": '[publish]\nbranch = "main"'})
    repo.git("config", "receive.denyCurrentBranch", "updateInstead")
    with pytest.raises(NightbenchError, match="checked out"):
        publish(tmp_path, {"h100.md": "page"}, 'branch = "main"')
    assert repo.git("rev-parse", "HEAD") == head


def test_publishers_and_a_person_who_push_together_all_survive(tmp_path, remote, monkeypatch):
    person, commit = Repo(tmp_path / "person"), publishing._commit
    person.commit({"notes.md": "mine"})
    pushes = [lambda: person.git("push", remote.path, "main:baselines")]

    def overtaken(*arguments):
        if pushes:
            pushes.pop()()
        return commit(*arguments)

    monkeypatch.setattr(publishing, "_commit", overtaken)
    publish(tmp_path, {"first.md": "0"}, 'url = "docs.git"')
    settings = config.load(tmp_path / "nightbench.toml")
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda name: publishing.publish(settings, lambda: {name: name}, RUN, tuple),
                ["a.md", "b.md", "c.md"],
            )
        )
    files = remote.git("ls-tree", "-r", "--name-only", "baselines").split()
    assert files == ["baselines/a.md", "baselines/b.md", "baselines/c.md", "baselines/first.md", "notes.md"]
    assert remote.git("rev-list", "--count", "baselines") == "5"


def test_a_host_that_loses_the_race_does_not_put_back_the_winners_old_page(tmp_path, remote):
    ours, theirs = Store(tmp_path / "store"), Store(tmp_path / "store")
    store_night(theirs, [attempt(device="NVIDIA B200")])
    our_run, _ = store_night(ours, [attempt()])
    publish(tmp_path, {"notes.md": ""}, 'url = "docs.git"')
    settings, their_runs = config.load(tmp_path / "nightbench.toml"), []

    def render_and_be_overtaken():
        pages = latest_pages(ours)
        if not their_runs:
            their_runs.append(store_night(theirs, [attempt(device="NVIDIA B200")])[0])
            publishing.publish(settings, lambda: latest_pages(theirs), their_runs[0], theirs.finished_run_ids)
        return pages

    publishing.publish(settings, render_and_be_overtaken, our_run, ours.finished_run_ids)
    assert their_runs[0].run_id in remote.git("show", "baselines:baselines/nvidia-b200.md")
    assert our_run.run_id in remote.git("show", "baselines:baselines/nvidia-h100.md")
    assert remote.git("rev-list", "--count", "baselines") == "2"


def test_a_refusal_and_a_lock_that_stays_are_reported_as_they_are_and_not_as_a_race(
    tmp_path, remote, monkeypatch
):
    monkeypatch.setattr(publishing, "_TRIES", 2)
    hook = remote.path / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho >> tries; echo pushes are blocked; exit 1")
    hook.chmod(0o755)
    with pytest.raises(NightbenchError, match="pushes are blocked"):
        publish(tmp_path, {"h100.md": "page"}, 'url = "docs.git"')
    assert (remote.path / "tries").read_text() == "\n"
    hook.unlink()
    (remote.path / "refs/heads/baselines.lock").touch()
    with pytest.raises(NightbenchError, match=r"baselines\.lock"):
        publish(tmp_path, {"h100.md": "page"}, 'url = "docs.git"')


def test_only_the_marked_section_of_a_hand_written_page_changes(tmp_path, remote):
    person = Repo(tmp_path / "person")
    other = "<!-- nightbench:begin b200 -->\r\nanother host's\r\n<!-- nightbench:end -->\r\n"
    page = "# Notes \xe9\r\n<!-- nightbench:begin -->\r\n{}<!-- nightbench:end -->\r\n" + other
    person.commit({"docs/perf.md": page.format("old\r\n"), "plain.md": "no markers"})
    person.git("push", remote.path, "main")
    settings = 'url = "docs.git"\nbranch = "main"\nsection_of = "{}"'
    assert publish(tmp_path, {"h100.md": "new \\1\n"}, settings.format("docs/perf.md")).files == [
        "docs/perf.md"
    ]
    person.git("pull", remote.path, "main")
    assert (person.path / "docs/perf.md").read_bytes() == page.format("new \\1\r\n").encode()
    assert person.git("diff", "--name-only", "HEAD~1") == "docs/perf.md"
    for path, message in (
        ("plain.md", "add the lines <!-- nightbench:begin -->"),
        ("absent.md", "no file absent.md"),
    ):
        with pytest.raises(NightbenchError, match=message):
            publish(tmp_path, {"h100.md": "new\n"}, settings.format(path))
        with pytest.raises(NightbenchError, match=message):
            publishing.check_destination(config.load(tmp_path / "nightbench.toml"))


def test_a_section_that_is_never_closed_does_not_swallow_the_text_after_it():
    text = "<!-- nightbench:begin -->\nmine\n<!-- nightbench:begin -->\n{}<!-- nightbench:end -->\n"
    assert with_sections(text.format(""), {"h100.md": "page\n"}, "p.md") == text.format("page\n")


PLOT, FURTHER = "h100.scan.sweep-1.svg", "h100.race.cpu-vs-gpu.md"
WITH_VIEWS = {"h100.md": f"![]({PLOT}) []({FURTHER})\n", PLOT: "<svg/>", FURTHER: "further\n"}


@pytest.mark.parametrize("folder", ["baselines", "."])
def test_companions_come_and_go_with_their_page_and_other_files_stay(tmp_path, remote, folder):
    def names():
        return {
            path.rpartition("/")[2]
            for path in remote.git("ls-tree", "-r", "--name-only", "baselines").split()
        }

    settings = f'url = "docs.git"\npath = "{folder}"'
    others = {"b200.md": "page", "b200.scan.sweep-1.svg": "<svg/>", "h100.photo.svg": "<svg/>"}
    publish(tmp_path, others, settings)
    assert [publish(tmp_path, WITH_VIEWS, settings).changed for _ in range(2)] == [True, False]
    assert names() == {*others, *WITH_VIEWS}
    assert len(publish(tmp_path, {"h100.md": "no views"}, settings).files) == 1
    assert names() == {*others, "h100.md"}


@pytest.mark.parametrize("folder", ["docs/", ""])
def test_companions_lie_beside_the_file_that_has_the_section(tmp_path, remote, folder):
    def names():
        return {
            path.removeprefix(folder) for path in remote.git("ls-tree", "-r", "--name-only", "main").split()
        }

    section = "<!-- nightbench:begin h100 -->\n{}<!-- nightbench:end -->\n"
    person, anothers = Repo(tmp_path / "person"), "h100.gemm.sweep-1.svg"
    person.commit({f"{folder}perf.md": section.format(""), folder + anothers: "<svg/>"})
    person.git("push", remote.path, "main")
    settings = f'url = "docs.git"\nbranch = "main"\nsection_of = "{folder}perf.md"'
    pages = WITH_VIEWS | {"b200.md": "has no section", "b200.scan.sweep-1.svg": "<svg/>"}
    assert [publish(tmp_path, pages, settings).changed for _ in range(2)] == [True, False]
    assert remote.git("show", f"main:{folder}perf.md") == section.format(WITH_VIEWS["h100.md"]).strip()
    assert names() == {"perf.md", anothers, PLOT, FURTHER}
    publish(tmp_path, {"h100.md": "no views\n"}, settings)
    assert names() == {"perf.md", anothers}


@pytest.mark.parametrize("over_ssh", [False, True])
def test_a_sha256_repo_takes_its_first_page_and_its_second(tmp_path, ssh, over_ssh):
    remote = Repo(tmp_path / "docs.git", "--bare", "--object-format=sha256")
    for text in ("first", "second"):
        done = publish(tmp_path, {"h100.md": text}, f'url = "{ssh.url(remote) if over_ssh else remote.path}"')
    assert remote.git("rev-list", "baselines").split()[0] == done.commit and len(done.commit) == 64
    assert remote.git("rev-list", "--count", "baselines") == "2"


@pytest.mark.parametrize("settings", ["", 'url = "localhost:{}"'])
def test_the_commit_is_signed_as_the_users_own_would_be_or_not_made(tmp_path, remote, ssh, settings):
    repo, key = Repo(tmp_path / "mine"), tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "signers").write_text(f"me@localhost {key.with_suffix('.pub').read_text()}")
    mine = {"user.name": "Me", "user.email": "me@localhost", "user.signingkey": key, "gpg.format": "ssh"}
    for name, value in (mine | {"commit.gpgsign": "yes"}).items():
        repo.git("config", name, value)
    destination, settings = remote if settings else repo, settings.format(remote.path)
    first = publish(repo.path, {"h100.md": "page"}, settings)
    signers = f"gpg.ssh.allowedSignersFile={tmp_path / 'signers'}"
    assert destination.git("-c", signers, "log", "--format=%G? %an", "baselines") == "G Me"
    key.unlink()
    with pytest.raises(NightbenchError, match=str(key)):
        publish(repo.path, {"h100.md": "later"}, settings)
    with pytest.raises(NightbenchError, match=str(key)):
        publishing.check_destination(config.load(repo.path / "nightbench.toml"))
    assert destination.git("rev-parse", "baselines") == first.commit


def test_jekyll_is_turned_off_only_on_a_branch_that_is_ours_alone(tmp_path, remote):
    person, pages = Repo(tmp_path / "person"), {"h100.md": "{{", "dashboard/index.html": "<p>"}
    person.commit({"index.md": "a Jekyll site"})
    person.git("push", remote.path, "main")
    for branch, root in {"baselines": [".nojekyll", "baselines"], "main": ["baselines", "index.md"]}.items():
        changed = [
            publish(tmp_path, pages, f'url = "docs.git"\nbranch = "{branch}"').changed for _ in range(2)
        ]
        assert (changed, remote.git("ls-tree", "--name-only", branch).split()) == ([True, False], root)
