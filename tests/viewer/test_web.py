"""The viewer in a real browser, served by the command and by a real Jupyter kernel."""

import asyncio
import html
import io
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from PIL import Image

aiohttp = pytest.importorskip("aiohttp")
msgpack = pytest.importorskip("msgpack")
webdriver = pytest.importorskip("selenium.webdriver")
chunking = pytest.importorskip("wslink.chunking")

CSS = "css selector"
HOSTILE_NAME = "<img src=x onerror=alert(1)> {{ 7*7 }} é"
HEADLESS = {name: value for name, value in os.environ.items() if name != "DISPLAY"}


@pytest.fixture(scope="module")
def browser(need, opengl):
    need(shutil.which("chromium") and shutil.which("chromedriver"), "Chromium and its driver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for argument in ("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--window-size=860,780"):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
        yield browser


@pytest.fixture
def served(opengl, render_command):
    command = [*render_command, "--web"]
    with subprocess.Popen(command, env=HEADLESS, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            process.url = line.split()[-1]
            yield process
        finally:
            process.kill()


class Page:
    def __init__(self, browser, until, middle_of):
        self.browser, self.until, self.middle_of = browser, until, middle_of

    def text(self, selector):
        return self.browser.execute_script("return document.querySelector(arguments[0])?.textContent", selector) or ""

    def find(self, label):
        if not self.browser.find_elements(CSS, "main img[src]"):  # trame's spinner is coloured too
            return None
        screen = Image.open(io.BytesIO(self.browser.get_screenshot_as_png()))
        place = self.middle_of(screen.crop((300, 0, 690, 500)), label)
        return place and (place[0] + 300, place[1])

    def click(self, place):
        actions = webdriver.ActionChains(self.browser, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(*place).click()
        actions.perform()

    def push(self, name):
        self.until(lambda: self.browser.find_elements(CSS, f"button[name={name}][aria-disabled=false]"))[0].click()

    def counts(self, number):
        self.until(lambda: self.text("aside > h1").startswith(f"{number} structure"))


@pytest.fixture
def page(browser, until, middle_of):
    browser.get_log("browser")
    yield Page(browser, until, middle_of)
    browser.get("about:blank")


def test_correct_by_clicking_and_save(served, browser, page, until, replayed):
    browser.get(served.url)
    first, second, _ = (until(lambda label=label: page.find(label)) for label in (1, 2, 3))
    browser.find_element(CSS, "input[type=range]").send_keys(webdriver.Keys.END)
    until(lambda: not page.find(3))
    page.push("Undo")
    until(lambda: page.find(3))
    for tool, count in (("Merge", 2), ("Split", 3)):
        page.click((500, 20))
        page.push(tool)
        page.click(first)
        page.click(second)
        page.counts(count)
        until(lambda count=count: bool(page.find(2)) == (count == 3))
    browser.find_elements(CSS, ".row b")[2].click()
    until(lambda: "sphericity" in page.text("section"))
    page.push("Rename")
    until(lambda: browser.find_elements(CSS, "input[type=text]:focus"))[0].send_keys(
        HOSTILE_NAME + webdriver.Keys.ENTER
    )
    until(lambda: page.text(".selected b") == HOSTILE_NAME)
    page.push("Save")
    until(lambda: page.text("footer").startswith("Saved"))
    assert replayed().structures[2].name == HOSTILE_NAME

    browser.refresh()
    until(lambda: page.text(".selected b") == HOSTILE_NAME)
    loaded = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert {urlsplit(name).netloc for name in loaded} == {urlsplit(served.url).netloc}
    # trame always asks for a launcher first, and goes on without.
    assert [entry for entry in browser.get_log("browser") if "/paraview/" not in entry["message"]] == []
    page.push("Remove")
    page.counts(2)
    served.send_signal(signal.SIGINT)
    assert served.wait(60) == 0
    [farewell] = served.stderr.read().splitlines()
    assert "volseg.unsaved.seeds.json" in farewell


def test_only_the_page_with_the_key_can_drive_it(served):
    address = urlsplit(served.url)
    root, key = f"http://{address.netloc}", address.query.removeprefix("key=")
    Path("private.txt").write_text("private")

    async def save(client, secret):
        """Ask for Save as the page does, and give all the answers."""
        async with client.ws_connect(f"{root}/ws") as connection:
            answers = b""
            for name, method, arguments in (
                ("system:c0:0", "wslink.hello", [{"secret": secret}]),
                ("rpc:c0:1", "trame.trigger", ["push", ["Save"], {}]),
                ("rpc:c0:2", "trame.state.get", []),
            ):
                message = msgpack.packb(
                    {"wslink": "1.0", "id": name, "method": method, "args": arguments, "kwargs": {}}
                )
                for chunk in chunking.generate_chunks(message, 0):
                    await connection.send_bytes(chunk)
                while name.encode() not in answers:
                    answers += await connection.receive_bytes(timeout=60)
            return answers

    async def check():
        async with aiohttp.ClientSession() as client:
            for path in ("/", "/index.html", "/?key=wrong", "/index.html?secret=wslink-secret"):
                assert (await client.get(root + path)).status == 403
            assert (await client.get(f"{root}/private.txt?key={key}")).status == 404
            assert "default-src 'self'" in (await client.get(served.url)).headers["Content-Security-Policy"]
            with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                await client.ws_connect(f"{root}/ws", origin="http://another.invalid")
            assert b"structure" not in await save(client, "wslink-secret")
            assert not Path("volseg.seeds.json").exists()
            assert b"structure" in await save(client, key)
            assert Path("volseg.seeds.json").exists()

    asyncio.run(check())
    listening = [
        c.laddr for c in pytest.importorskip("psutil").Process(served.pid).net_connections() if c.status == "LISTEN"
    ]
    assert listening == [("127.0.0.1", address.port)]


def test_malformed_headers_are_refused_with_no_traceback(served):
    address = urlsplit(served.url)

    def status(*headers, target=f"/?{address.query}"):
        with socket.create_connection((address.hostname, address.port), timeout=60) as connection:
            connection.sendall("\r\n".join([f"GET {target} HTTP/1.1", *headers, "", ""]).encode("latin-1"))
            return int(connection.makefile("rb").readline().split()[1])

    host, own = f"Host: {address.netloc}", f"Origin: http://{address.netloc}"
    assert status(host, own) == 302
    for origin in ("http://[", "http://[::1", "null", "", "\xff\xfe", f"//{address.netloc}", "http://a:b"):
        assert status(host, f"Origin: {origin}") == status(host, own, f"Origin: {origin}") == 403
    for header in ("Host: [", "Host: a:b", "Host: ", "Host: \xff", "Host: a:99999"):
        assert status(header, target="/") in (400, 403)
        assert status(header, own) in (400, 403)
        assert status(header) in (302, 400)
    page = f"/index.html?{address.query}&secret=x"
    for header in (
        "Range: bytes=x",
        "If-Modified-Since: \xff",
        "Cookie: ;=;",
        "Content-Length: x",
        "A B",
        "A: " * 9000,
    ):
        assert status(host, header, target=page) < 500
    for target in ("/ws", "/%00", "/%ff.html", "/?key=%ff", "//["):
        assert 400 <= status(host, target=target) < 500
    served.send_signal(signal.SIGINT)
    assert served.wait(60) == 0
    assert served.stderr.read() == ""


def test_a_port_in_use_is_named(opengl, beads):
    from volseg import VolsegError

    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(VolsegError, match="cannot listen on port"):
        beads.plot(web=True, port=taken.getsockname()[1])


def test_inline_in_jupyter(browser, page, three_beads, until):
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import run_kernel

    with run_kernel(kernel_name="python3", env=HEADLESS) as kernel:
        kernel.execute(f"import volseg; viewer = volseg.segment({str(three_beads)!r}).plot(view='front')")
        while (message := kernel.get_iopub_msg(timeout=120))["msg_type"] != "update_display_data":
            assert message["msg_type"] != "error", message["content"]
        browser.get(html.unescape(re.search('src="(.*?)"', message["content"]["data"]["text/html"])[1]))
        page.click(until(lambda: page.find(3)))
        page.push("Remove")
        page.counts(2)
        reply = kernel.execute(
            "viewer.close()", user_expressions={"count": "len(viewer.labelmap)"}, reply=True, timeout=120
        )
        assert reply["content"]["user_expressions"]["count"]["data"]["text/plain"] == "2"
