import os
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest
from dashboards import settled, started_at
from playwright.sync_api import expect, sync_playwright

from nightbench.report import dashboard
from nightbench.store.store import Store

PATIENCE_MS = 120_000
expect.set_options(timeout=PATIENCE_MS)
# This listener runs before the page's own, which marks the page as busy in the same event.
FOLLOW_ROUTES = "routedTo = location.hash; addEventListener('hashchange', () => { routedTo = location.hash })"


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def published():
    return Store(Path(__file__).parents[3] / "results")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        yield playwright.chromium.launch(
            executable_path=chromium, args=flags, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def visit(browser, store, tmp_path):
    """Opens a store's dashboard, which must raise nothing and load nothing from outside its folder."""
    pages, faults = [], []

    def visit(options=(), *, store=store, day=0, width=1280, **settings):
        for name, text in dashboard.files(store).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 720}, **settings)
        pages.append(page)
        page.loaded = []
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: page.loaded.append(request.url))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        # Such as a broken Content-Security-Policy, or NaN in a drawing.
        page.on("console", lambda said: "ERR_FILE_NOT_FOUND" in said.text or faults.append(said.text))
        page.add_init_script(f"Date.now = () => {started_at(day).timestamp() * 1000}; {FOLLOW_ROUTES}")
        page.goto(f"{(tmp_path / 'dashboard/index.html').as_uri()}#{urlencode(options)}")
        return settled(page)

    yield visit
    inside = (tmp_path / "dashboard").as_uri()
    faults += [url for page in pages for url in page.loaded if not url.startswith(inside)]
    for page in pages:
        page.close()
    assert faults == []
