import pytest

from nightbench.report.notes import describe_source
from nightbench.repos.provenance import of_repo, web_page


@pytest.mark.parametrize(
    ("url", "page"),
    [
        ("https://user:token@example.com/team/kernels.git", "https://example.com/team/kernels"),
        ("git@example.com:team/sub/kernels.git", "https://example.com/team/sub/kernels"),
        ("ssh://git@example.com:2222/team/kernels", "https://example.com/team/kernels"),
        ("https://example.com:8443/team/kernels/", "https://example.com:8443/team/kernels"),
        ("/srv/git/team/kernels.git", None),
        ("git@example.com:/srv/git/kernels.git", None),
        ("https://example.com/team/kernels?token=secret", None),
    ],
)
def test_a_commit_links_to_its_repos_web_page(url, page):
    assert web_page(url) == page


def test_a_folder_outside_git_is_not_said_to_have_changes(tmp_path):
    assert describe_source(of_repo("folder", tmp_path, untracked_is_dirty=True)) == "in no commit"
