"""Time the viewer in Chromium at 1280 x 720, from each event on the page to the picture that answers it.

    python benchmarks/viewer.py [SCAN]

The default scan is `legs` if VOLSEG_DATA is set, and else the simulated knee. Wall times mean something only on a quiet
machine, so the server's CPU time stands beside them. The goals are for two cores and no GPU.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from selenium import webdriver

TOOLS = """
const done = arguments[0], frame = () => new Promise(requestAnimationFrame);
const area = (view) => document.querySelector(`.view-${view} .area`);
const drawn = (view) => new Promise((resolve) => new MutationObserver((_, self) => resolve(self.disconnect()))
    .observe(area(view).querySelector("canvas"), { attributeFilter: ["data-edition"] }));
const point = (view, type, x, y) => {
    const box = area(view).getBoundingClientRect(), clientX = box.x + x * box.width, clientY = box.y + y * box.height;
    area(view).dispatchEvent(new PointerEvent("pointer" + type, { pointerId: 1, clientX, clientY, bubbles: true }));
};
const stroke = (y) => [["down", 0.4], ["move", 0.5]].forEach(([type, x]) => point(0, type, x, y));
const key = (key) => document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const timed = async (action, ending, repeats = 1) => {
    const start = performance.now();
    for (let k = 0; k < repeats; k++) await (action(k), ending());
    done((performance.now() - start) / repeats);
};
"""
FRAMES, REPEATS = 40, 3
QUIET_SECONDS, QUIET_SHARE = 1.5, 0.15
"""The server is at rest once it has used less than this share of a core for this long."""


def measure(browser: webdriver.Chrome, server: psutil.Process) -> None:
    def run(script: str) -> float:
        return browser.execute_async_script(TOOLS + script)

    def cpu() -> float:
        return sum(server.cpu_times()[:2])

    def rest() -> None:
        while server.cpu_percent(QUIET_SECONDS) > 100 * QUIET_SHARE:
            pass

    def row(what: str, goal: int | None, script: str, before: str = "", steps: int = 1) -> None:
        times = []
        for k in range(REPEATS):
            run(f"{before}; done()")
            rest()
            start = cpu()
            wall = run(f"const y = {np.random.default_rng([k, len(what)]).uniform(0.3, 0.7)}; {script}")
            times.append((wall, 1000 * (cpu() - start) / steps))
        print("| {} | {:.0f} | {:.0f} | {} |".format(what, *np.median(times, axis=0), goal or ""), flush=True)

    while not browser.find_elements("css selector", ".view-colour canvas[data-edition]"):
        time.sleep(0.5)
    print("| | Wall (ms) | Server's CPU (ms) | Goal (ms) |\n|---|---|---|---|")
    turn = f'timed((k) => point("colour", "move", 0.1 + (k + 1) / 60, 0.5), () => drawn("colour"), {FRAMES})'
    row("A frame while turning", 50, f'point("colour", "down", 0.1, 0.5); {turn}', steps=FRAMES)
    run('point("colour", "up", 0.5, 0.5); key("b"); done()')
    wheel = 'area(0).dispatchEvent(new WheelEvent("wheel", { deltaY: k % 2 ? 100 : -100 }))'
    row("A slice step", 50, f"timed((k) => {wheel}, () => drawn(0), {FRAMES})", steps=FRAMES)
    row("A stroke shows", 50, "timed(() => stroke(y), () => frame().then(frame))", 'point(0, "cancel", 0, 0)')
    lift = 'stroke(y); timed(() => point(0, "up", 0.5, y), () => drawn({}))'
    row("A stroke is in the slice's labels", None, lift.format(0))
    row("A stroke reaches 3-D", 500, lift.format('"colour"'))
    run('key("t"); done()')
    row("A hint reaches 3-D", 500, lift.format('"colour"'))
    choose = 'volseg.act("choose", 1); volseg.act("choose", 2, true)'
    row("A merge reaches 3-D", 500, 'timed(() => key("m"), () => drawn("colour"))', choose)


def main() -> None:
    data = os.environ.get("VOLSEG_DATA")
    scan = sys.argv[1] if sys.argv[1:] else f"{data}/scans/legs.nii.gz" if data else "sample:knee"
    scan = scan if scan.startswith("sample:") else str(Path(scan).resolve())
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for argument in ("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"):
        options.add_argument(argument)
    command = [sys.executable, "-m", "volseg", "render", scan, "--web", "--quiet"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
                metrics = {"width": 1280, "height": 720, "deviceScaleFactor": 1, "mobile": False}
                browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
                browser.get(server.stdout.readline().split()[-1])
                measure(browser, psutil.Process(server.pid))
        finally:
            server.kill()


if __name__ == "__main__":
    main()
