"""From a slow row to its commit, unattended. A self-timed command gives times that no load can move."""

from projects import Repo

ENTRY = '[repos.mine.self_timed.gemm]\ncommand = "sh bench.sh"\ncandidate = "ours"\n'


def at(project, time_us, subject):
    lines = (
        f'{{"config": "n1", "impl": "{impl}", "time_us": {t}}}'
        for impl, t in (("ours", time_us), ("lib", 200))
    )
    return project.repo.commit({"bench.sh": "\n".join(f"echo '{line}'" for line in lines)}, subject)


def test_a_regression_is_bisected_told_once_and_stays_on_the_page_with_its_commit(project, prefect, inbox):
    def page():
        pages = Repo(project.folder / "baselines.git", "--bare")
        (name,) = (
            name for name in pages.git("ls-tree", "-r", "--name-only", "HEAD").split() if ".md" in name
        )
        return pages.git("show", f"HEAD:{name}")

    project.configure(f"[rerun]\ntimes = 1\n[bisect]\nbudget_s = 500\n{ENTRY}", benchmarks="[]")
    at(project, 100, "Start")
    project.cli("run")
    guilty = at(project, 150, "Simplify | the loop")

    project.cli("run", code=1)

    (message,) = inbox.read()
    assert f"First bad commit: mine {guilty[:12]}" in message and "Simplify | the loop" in message
    assert guilty[:12] in page().partition("## What changed")[2].partition("## What failed")[0]
    project.cli("run")
    assert not inbox.read() and guilty[:12] in page().partition("## Still open")[2].partition("## What")[0]
    assert project.results().query("impl == 'ours'").first_bad.tolist()[1:] == [guilty, guilty]
