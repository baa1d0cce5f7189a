from nightbench.doctor import checks


def test_doctor_looks_for_the_benchmarks_at_the_pinned_commit(project):
    def last_finding(**settings):
        return list(checks._repos(project.configure(**settings)))[-1]

    project.repo.commit({})
    project.repo.write({"bench/b.py": ""})
    uncommitted = last_finding()
    assert uncommitted.level == "problem" and "so commit those files" in uncommitted.text
    assert last_finding(repo='build = "make"').level == "note"
    project.repo.commit({})
    assert last_finding().level == "ok"
