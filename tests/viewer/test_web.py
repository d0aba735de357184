"""The viewer in a real browser, served by the command and by JupyterLab."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

aiohttp = pytest.importorskip("aiohttp")
msgpack = pytest.importorskip("msgpack")
Keys = pytest.importorskip("selenium.webdriver").Keys
chunking = pytest.importorskip("wslink.chunking")

HOSTILE_NAME = "<img src=x onerror=alert(1)> {{ 7*7 }} é骨"
HEADLESS = {name: value for name, value in os.environ.items() if name != "DISPLAY"}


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


def test_correct_through_the_page_and_save(served, browser, page, until, replayed, tmp_path):
    browser.get(served.url)
    first, second, third = map(page.find, (1, 2, 3))
    page.one(".structures [role=slider]").send_keys(Keys.END)
    page.counts(1)
    page.one("button.unsaved")
    page.push("Undo")
    page.counts(3)

    page.drag(first)
    page.one("#row-0[aria-selected=true]")
    page.one(".rows").send_keys(Keys.SHIFT, Keys.DOWN)
    page.actions().double_click(page.one("[aria-label=Merge]:enabled")).perform()
    page.counts(2)
    page.use("Split")
    page.drag(first)
    page.says("other part")
    page.drag(second)
    page.counts(3)
    page.push("Accept")
    page.says("Parted")
    page.push("Remove")
    page.counts(2)
    page.type("z")
    page.counts(3)

    page.drag(third)
    page.type(f"nxms {HOSTILE_NAME}{Keys.ENTER}")  # at once, and starting with three shortcuts
    page.says(f"xms {HOSTILE_NAME}", "#row-2 .name")
    page.actions().double_click(page.one("#row-0 .name")).send_keys(f"xms {HOSTILE_NAME}{Keys.ENTER}").perform()
    page.says("Another structure is called", "[role=alert]")

    page.use("Cut")
    page.drag((first[0] - 50, first[1] - 40), (first[0] + 50, first[1] - 40))
    page.counts(4)
    page.type(Keys.ENTER)
    page.says("Parted")
    page.type(Keys.ESCAPE)
    page.use("Paint")
    area = page.one("main.four .view-0 .area").rect
    page.drag(*((round(area["x"] + area["width"] * share), round(area["y"]) + 35) for share in (0.7, 0.75, 0.8)))
    page.counts(5)
    page.push("Save")
    page.says("Saved")
    saved = replayed().structures
    assert f"xms {HOSTILE_NAME}" in [structure.name for structure in saved]

    browser.execute_cdp_cmd("Page.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(tmp_path)})
    page.push("Export")
    page.click("[data-extension='.csv']")
    until(lambda: Path("volseg.csv").exists() and len(Path("volseg.csv").read_text().splitlines()) == 6)
    page.push("Export")
    page.click("[data-extension='.gif']")
    page.push("Undo")  # the page goes on answering while the turntable is drawn
    page.counts(4)
    page.push("Redo")
    until(Path("volseg.gif").exists)

    browser.refresh()
    page.counts(5)
    first_tab = browser.current_window_handle
    browser.switch_to.new_window("tab")
    page.resize(1600, 900)
    browser.get(served.url)
    page.find(3)
    page.one("input[aria-label='Measure to']").send_keys(str(saved[3].voxels))
    page.says("2 of 5", ".tally")
    page.click(".tally button")
    page.says("1 more", ".naming")
    page.push("Remove")
    page.says("0 of 3", ".tally")
    browser.close()
    browser.switch_to.window(first_tab)
    page.says("0 of 3", ".tally")
    page.find(1)

    loaded = browser.execute_script("return performance.getEntriesByType('resource').map(entry => entry.name)")
    assert {urlsplit(name).netloc for name in loaded} == {urlsplit(served.url).netloc}
    # trame always asks for a launcher first, and goes on without.
    assert [entry for entry in browser.get_log("browser") if "/paraview/" not in entry["message"]] == []
    page.push("Done")
    page.push("Close without saving")
    assert served.wait(120) == 0
    [farewell] = served.stderr.read().splitlines()
    assert "volseg.unsaved.seeds.json" in farewell


def test_only_the_page_with_the_key_can_drive_it(served):
    address = urlsplit(served.url)
    root, key = f"http://{address.netloc}", address.query.removeprefix("key=")
    Path("private.txt").write_text("private")

    async def ask(client, secret, request, *values):
        """Ask as the page does, and give all the answers."""
        async with client.ws_connect(f"{root}/ws") as connection:
            answers = b""
            for name, method, arguments in (
                ("system:c0:0", "wslink.hello", [{"secret": secret}]),
                ("rpc:c0:1", "trame.trigger", [request, values, {}]),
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
            assert "Set-Cookie" not in (await client.get(served.url)).headers
            with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
                await client.ws_connect(f"{root}/ws", origin="http://another.invalid")
            assert b"spacing" not in await ask(client, "wslink-secret", "done")
            while b"structure 1" not in await ask(client, key, "rows", 0, 1):  # until it is separated
                await asyncio.sleep(0.2)
            assert b"volseg.nii" not in await ask(client, key, "export", "/../volseg.nii.gz")
            await ask(client, "wslink-secret", "act", "save")
            assert not Path("volseg.seeds.json").exists()
            await ask(client, key, "act", "save")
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


def test_inline_in_jupyterlab(browser, page, three_beads, until, tmp_path):
    pytest.importorskip("jupyterlab")
    sources = (
        f"import volseg; viewer = volseg.segment({str(three_beads)!r}).plot(view='front', size=(900, 480))",
        "print('left:', len(viewer.labelmap))",
    )
    cells = [
        {"cell_type": "code", "metadata": {}, "source": source, "outputs": [], "execution_count": None}
        for source in sources
    ]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python"}}
    Path("a.ipynb").write_text(json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}))
    own_folders = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    (settings := tmp_path / "CONFIG/lab/user-settings/@jupyterlab/apputils-extension").mkdir(parents=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    command = [sys.executable, "-m", "jupyterlab", "--allow-root", "--no-browser", "--ip=127.0.0.1", "--port=0"]
    command += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command += ["--LabApp.extension_manager=readonly"]  # these three keep it off the network
    with subprocess.Popen(command, env=HEADLESS | own_folders, stderr=subprocess.DEVNULL) as lab:
        try:
            until(lambda: list(tmp_path.glob("RUNTIME/jpserver-*.html")))
            server = json.loads(next(tmp_path.glob("RUNTIME/jpserver-*.json")).read_text())
            page.resize(1600, 1000)
            browser.get(f"{server['url']}lab/tree/a.ipynb?token={server['token']}")
            page.says("| Idle", "#jp-bottom-panel")
            page.click(".jp-Cell .cm-content")
            page.actions().key_down(Keys.SHIFT).send_keys(Keys.ENTER).key_up(Keys.SHIFT).perform()
            browser.switch_to.frame(page.one(".jp-OutputArea iframe"))
            page.find(3)
            page.click("#row-2 .name")
            page.push("Remove")
            page.counts(2)
            browser.switch_to.default_content()
            page.click(".jp-Cell:nth-child(2) .cm-content")
            page.actions().key_down(Keys.SHIFT).send_keys(Keys.ENTER).key_up(Keys.SHIFT).perform()
            page.says("left: 2", ".jp-Cell:nth-child(2) .jp-OutputArea")
        finally:
            browser.switch_to.default_content()
            lab.terminate()


def test_the_reports_table_sorts_and_leads_to_pictures(beads, browser, page, until):
    browser.get(Path(beads.rename(3, HOSTILE_NAME).plot("a.html", size=(200, 150))).resolve().as_uri())
    [heading] = [button for button in page.all("th button") if button.text.startswith("volume")]
    heading.click()
    assert [row.text.split()[0] for row in page.all("#structures tbody tr")] == ["3", "2", "1"]
    page.click("#structures tbody tr")
    page.says(HOSTILE_NAME, "#one figcaption")
    until(lambda: page.one("#one img").get_property("naturalWidth") == 600)
