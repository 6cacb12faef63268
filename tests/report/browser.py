"""A report in headless Chromium, used with the keyboard and the mouse."""

import shutil
from contextlib import contextmanager

import pytest

_CELLS = """(canvas, [rows, columns]) => Array.from({ length: rows * columns }, (_, k) => {
  const [x, y] = [(k % columns + 0.4) / columns, (Math.floor(k / columns) + 0.4) / rows];
  const pixel = canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data;
  const hex = "#" + [...pixel.slice(0, 3)].map((level) => level.toString(16).padStart(2, "0")).join("");
  return hex === colour("untouched") ? null : hex;
})"""
_IS_IN_VIEW = """(node) => {
  const { left, top, width, height } = node.getBoundingClientRect();
  return [top + 2, top + height - 2].every((y) => node.contains(document.elementFromPoint(left + width / 2, y)));
}"""
_ROWS = """async (list) => {
  const rows = new Map();
  for (let top = 0; top < list.scrollHeight; top += list.clientHeight) {
    list.scrollTop = top;
    await new Promise(requestAnimationFrame);
    for (const row of list.querySelectorAll(".row")) {
      const cells = [...row.querySelectorAll(".folder, .leaf, .turn")];
      const isCut = cells.some((cell) => cell.scrollWidth > cell.clientWidth);
      rows.set(row.id, { name: row.title, shown: cells.map((cell) => cell.textContent), isCut });
    }
  }
  return [...rows.values()];
}"""


class Tab:
    def __init__(self, page):
        self.page, self.errors = page, []
        page.on("pageerror", lambda error: self.errors.append(error.stack))
        page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))

    def open(self, path, width=1400, height=900):
        """A page that is open already is kept, which saves loading it."""
        self.page.set_viewport_size({"width": width, "height": height})
        if self.page.url == path.as_uri():
            self.search("")
        else:
            self.page.goto(path.as_uri())
        return self

    def search(self, text):
        self.page.fill("#search", text)

    def texts(self, selector):
        return self.page.locator(selector).all_text_contents()

    def names(self, selector):
        """The whole names, which a pointer reveals."""
        return self.page.eval_on_selector_all(selector, "(nodes) => nodes.map((node) => node.title)")

    def rows(self, selector):
        """Scrolls through a list, and gives each row's name, what is shown of it, and whether that overflows."""
        return self.page.eval_on_selector(selector, _ROWS)

    def cells(self, selector, rows, columns):
        """The colour of each cell of a picture, or None where nothing touches it."""
        return self.page.eval_on_selector(selector, _CELLS, [rows, columns])

    def is_in_view(self, selector):
        return self.page.eval_on_selector(selector, _IS_IN_VIEW)


@contextmanager
def new_tab():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        yield Tab(browser.new_page())
