import base64
import io
import shutil
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy import ndimage

import volseg
from volseg.cli.main import main

PATIENCE_SECONDS = 120


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def beads(three_beads):
    return volseg.segment(three_beads)


@pytest.fixture(scope="session")
def until():
    """Wait until a function gives something true, and give that."""

    def wait(condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            assert time.monotonic() < deadline, "waited in vain"
            time.sleep(0.2)
        return result

    return wait


@pytest.fixture(scope="session")
def middle_of(painted, beads):
    """Find the middle, x and y, of what has a label's colour on a screenshot, or None."""

    def find(image, label):
        mask = ndimage.binary_opening(painted(image, beads.colours[label]), iterations=3)
        return tuple(round(v) for v in ndimage.center_of_mass(mask)[::-1]) if mask.sum() > 400 else None

    return find


@pytest.fixture
def replayed(three_beads):
    """Check that the saved seeds give the saved labels on the command line, and give those."""

    def check(stem="volseg", extension=".seg.nrrd"):
        arguments = ["segment", str(three_beads), "--seeds", f"{stem}.seeds.json", "-o", "again.seg.nrrd"]
        result = CliRunner().invoke(main, arguments)
        assert result.exit_code == 0, result.output
        again = volseg.load_labels("again.seg.nrrd")
        np.testing.assert_array_equal(again.labels, volseg.load_labels(stem + extension).labels)
        return again

    return check


@pytest.fixture(scope="session")
def render_command(three_beads):
    """`volseg render` of the beads from the front. It heeds Ctrl-C even if the tests run as a background job."""
    heed = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import volseg.__main__"
    return [sys.executable, "-c", heed, "render", three_beads, "--view", "front", "--quiet"]


@pytest.fixture(scope="module")
def browser(need, opengl):
    webdriver = pytest.importorskip("selenium.webdriver")
    need(shutil.which("chromium") and shutil.which("chromedriver"), "Chromium and its driver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for argument in ("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"):
        options.add_argument(argument)
    options.add_argument("--disable-features=BackForwardCache")  # which would keep a left page's socket open
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        yield browser


class Page:
    """The viewer's page, through its own controls."""

    def __init__(self, browser, until, middle_of):
        self.browser, self.until, self.middle_of = browser, until, middle_of

    def resize(self, width, height):
        metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def one(self, selector):
        return self.until(lambda: self.all(selector))[0]

    def text(self, selector):
        return self.browser.execute_script("return document.querySelector(arguments[0])?.textContent", selector) or ""

    def says(self, words, selector="footer [role=status]"):
        self.until(lambda: words in " ".join(self.text(selector).split()))

    def counts(self, number):
        self.until(lambda: self.text(".tally span").split()[:1] == [str(number)])

    def find(self, label, view="colour"):
        """Where a bead's colour is in a view, once the picture has the view's size."""
        script = """const canvas = document.querySelector(`.view-${arguments[0]} canvas[data-edition]`);
            return canvas && canvas.width === canvas.clientWidth && canvas.height === canvas.clientHeight
                && [canvas.toDataURL().split(",")[1], canvas.getBoundingClientRect()]"""

        def place():
            if found := self.browser.execute_script(script, view):
                middle = self.middle_of(Image.open(io.BytesIO(base64.b64decode(found[0]))), label)
                return middle and (round(middle[0] + found[1]["x"]), round(middle[1] + found[1]["y"]))

        return self.until(place)

    def actions(self):
        from selenium.webdriver import ActionChains

        return ActionChains(self.browser, duration=0)

    def drag(self, start, *places):
        """With no more places, a click."""
        actions = self.actions()
        pointer = actions.w3c_actions.pointer_action.move_to_location(*start).pointer_down()
        for place in places:
            pointer.move_to_location(*place)
        pointer.pointer_up()
        actions.perform()

    def type(self, keys):
        self.actions().send_keys(keys).perform()

    def click(self, selector):
        """Once it is enabled, and no longer under something that is fading away."""
        from selenium.common import WebDriverException

        def clicked():
            with suppress(WebDriverException):
                self.one(selector).click()
                return True

        self.until(clicked)

    def push(self, label):
        self.click(f"button[aria-label='{label}']:enabled")

    def use(self, tool):
        self.push(tool)
        self.one(f"[aria-label={tool}][aria-pressed=true]")


@pytest.fixture
def page(browser, until, middle_of):
    browser.get_log("browser")
    page = Page(browser, until, middle_of)
    page.resize(1280, 720)
    yield page
    browser.get("about:blank")
