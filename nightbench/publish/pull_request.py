"""Shows a comparison in GitHub Actions: as the job's summary, and as one comment that is kept up to date."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import httpx

from ..compare.results import Comparison
from ..config import Config
from ..devices import gpus
from ..errors import NightbenchError, UsageError
from ..local import home
from ..records import Verdict
from ..report.comparison import as_markdown, has_figure
from ..runner.workspace import publishable

_VARIABLES = (
    "GITHUB_API_URL",
    "GITHUB_REPOSITORY",
    "GITHUB_EVENT_PATH",
    "GITHUB_STEP_SUMMARY",
    "GITHUB_TOKEN",
)
_COMMENT_BYTES, _SUMMARY_BYTES = 65_000, 1_000_000  # GitHub refuses a little more.
_QUIET = (Verdict.SAME, Verdict.UNSURE, Verdict.NEW, Verdict.SKIPPED)


class PullRequest:
    def __init__(self, config: Config) -> None:
        if missing := [name for name in _VARIABLES if not os.environ.get(name)]:
            raise UsageError(f"--github is for a job of GitHub Actions, and {missing[0]} is not set")
        event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
        self._config, self._number = config, event.get("pull_request", {}).get("number")
        self._issues = f"{os.environ['GITHUB_API_URL']}/repos/{os.environ['GITHUB_REPOSITORY']}/issues"
        # Each job and GPU model has a comment of its own.
        job = [os.environ.get("GITHUB_WORKFLOW"), os.environ.get("GITHUB_JOB"), gpus.first_machine().device]
        self._mark = f"<!-- nightbench {home.key(job)} -->\n"

    def show(self, comparison: Comparison) -> None:
        moved = any(
            change.verdict not in _QUIET or change.is_unproven_loss or change.no_longer_runs
            for change in filter(has_figure, comparison.changes)
        )
        self._show(as_markdown(comparison), is_news=moved or bool(comparison.exit_code))

    @contextlib.contextmanager
    def failure_shown(self) -> Iterator[None]:
        """An earlier push's comment must not stand for one that could not be compared."""
        try:
            yield
        except NightbenchError as error:
            text = publishable(str(error), self._config)
            fence = "`" * (3 + max(map(len, re.findall("`+", text)), default=0))
            with contextlib.suppress(NightbenchError):  # The first error matters more.
                page = f"### nightbench compare\n\n**Nothing was compared.**\n\n{fence}\n{text}\n{fence}\n"
                self._show(page, is_news=True)
            raise

    def _show(self, page: str, *, is_news: bool) -> None:
        with Path(os.environ["GITHUB_STEP_SUMMARY"]).open("a", encoding="utf-8") as summary:
            summary.write(_cut(page, _SUMMARY_BYTES))
        if not self._number:
            return
        body = {"body": self._mark + _cut(page, _COMMENT_BYTES)}
        headers = {
            "Authorization": f"Bearer {os.environ['GITHUB_TOKEN']}",
            "Accept": "application/vnd.github+json",
        }
        try:
            with httpx.Client(headers=headers, timeout=60) as api:
                if comment := self._our_comment(api):
                    api.patch(f"{self._issues}/comments/{comment}", json=body).raise_for_status()
                elif is_news:
                    api.post(f"{self._issues}/{self._number}/comments", json=body).raise_for_status()
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            cure = "; the job needs the permission `pull-requests: write`" * (status in (403, 404))
            raise NightbenchError(f"GitHub answered {status}, so there is no comment{cure}") from None
        except httpx.HTTPError as error:
            raise NightbenchError(f"GitHub was not reached, so there is no comment: {error}") from None

    def _our_comment(self, api: httpx.Client) -> int | None:
        url: str | None = f"{self._issues}/{self._number}/comments?per_page=100"
        while url:
            reply = api.get(url).raise_for_status()
            for comment in reply.json():
                # A person who quotes it copies the mark too.
                if (comment["user"] or {}).get("type") == "Bot" and comment["body"].startswith(self._mark):
                    return int(comment["id"])
            url = reply.links.get("next", {}).get("url")
        return None


def _cut(page: str, limit: int) -> str:
    """At the end of a line. The most urgent rows come first."""
    if len(page.encode()) <= limit:
        return page
    kept = page.encode()[:limit].decode(errors="ignore").rpartition("\n")[0]
    return f"{kept}\n\nThe rest is in the job's log.\n"
