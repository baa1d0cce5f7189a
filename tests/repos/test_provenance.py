import pytest

from nightbench.repos.provenance import web_page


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
