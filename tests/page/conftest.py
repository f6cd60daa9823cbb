"""A headless Chromium, and a tab in it that fails a test on any error or request."""

import os
import shutil
import warnings

import numpy as np
import pytest

NO_BROWSER = (
    "the tests of the interactive page are skipped, since there is no Chromium: "
    "install one, or set MDPKIT_CHROMIUM to its path"
)


class Tab:
    """A page in the browser. What it lacks is passed on to Playwright's page."""

    def __init__(self, page, folder):
        self.page = page
        self.problems = []
        self._file = folder / "page.html"
        page.on("pageerror", lambda error: self.problems.append(error.stack or error.message))
        page.on("console", lambda message: self.problems.append(message.text))
        page.on("dialog", lambda dialog: (self.problems.append("a dialog"), dialog.dismiss()))
        page.on("request", self._note_request)

    def __getattr__(self, name):
        return getattr(self.page, name)

    def _note_request(self, request):
        if request.url != self._file.as_uri() and not request.url.startswith(("data:", "blob:")):
            self.problems.append(f"a request for {request.url}")

    def open_html(self, html):
        self._file.write_text(html, encoding="utf-8")
        self.page.goto(self._file.as_uri())

    def open(self, page):
        # Chromium reuses plotly's compiled script only if it begins on the same line as before.
        first = page.html.index("<script>")
        end = page.html.rindex('<script type="module">')
        plotly, rest = page.html[first:end], page.html[:first] + page.html[end:]
        self.open_html(rest.replace("<title>", f"{plotly}<title>", 1))
        self.page.wait_for_function("() => document.getElementById('state-name').textContent")

    def choose(self, group, value):
        """Choose a tab or a kind of picture."""
        self.page.click(f"#{group} label:has([value={value}])", force=True)

    def slide(self, name, position):
        self.page.fill(f"input[aria-label='{name}']", str(position))

    def text(self, name):
        return self.page.text_content(f"#{name}")

    def rows(self, name):
        """The texts of a table's cells."""
        cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
        return self.page.eval_on_selector_all(f"#{name} tbody tr", cells)

    def figures(self, name):
        pairs = (
            "items => items.map(item => [item.firstChild.textContent, item.lastChild.textContent])"
        )
        return dict(self.page.eval_on_selector_all(f"#{name} > div", pairs))

    def drawn(self, name, key, chart="first"):
        """The numbers that plotly was given for a trace, with NaN for a gap."""
        script = "(chart, [name, key]) => chart.data.find(trace => trace.name === name)[key]"
        return np.array(self.page.eval_on_selector(f"#{chart}", script, [name, key]), float)

    def click_cell(self, column, row, n_columns, n_rows):
        """Click on the map with the mouse. Rows count from the top."""
        plot = self.page.locator("#first .nsewdrag")
        plot.scroll_into_view_if_needed()
        box = plot.bounding_box()
        x = box["x"] + box["width"] * (column + 0.5) / n_columns
        self.page.mouse.click(x, box["y"] + box["height"] * (row + 0.5) / n_rows)

    def fix_chance(self, number):
        """Make every random number of an episode this one. 0 gives the likeliest outcome."""
        self.page.evaluate("number => { Math.random = () => number; }", number)

    @staticmethod
    def number(text):
        return float(text.replace("∞", "inf"))


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("MDPKIT_CHROMIUM")
    names = ("chromium", "chromium-browser", "google-chrome", "chrome")
    path = path or next(filter(None, map(shutil.which, names)), None)
    if path is None:
        # Unlike the reason for a skip, a warning always reaches pytest's summary.
        with warnings.catch_warnings(action="always"):
            warnings.warn(NO_BROWSER, stacklevel=1)
        pytest.skip(NO_BROWSER)
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def shared_tab(browser, tmp_path_factory):
    """One tab serves a whole file, since it then compiles plotly's script only once."""
    page = browser.new_page(viewport={"width": 1280, "height": 1000})
    return Tab(page, tmp_path_factory.mktemp("page"))


@pytest.fixture
def tab(shared_tab):
    shared_tab.problems.clear()
    shared_tab.set_viewport_size({"width": 1280, "height": 1000})
    yield shared_tab
    assert shared_tab.problems == []


@pytest.fixture
def without_rule(monkeypatch):
    """Spare a test that is about something else the search for a rule, which can take seconds."""
    monkeypatch.setattr("mdpkit.pages.explore.rule_of", lambda solution: None)
