"""`volseg render` on a real display."""

import os
import shutil
import subprocess

import pytest
from PIL import ImageGrab


@pytest.fixture
def window(need, opengl):
    """The environment of a program on a new display."""
    need(shutil.which("Xvfb") and shutil.which("xdotool"), "Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-nolisten", "tcp", "-screen", "0", "640x480x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        environment = {**os.environ, "DISPLAY": ":" + server.stdout.readline().strip()}
        environment.pop("VTK_DEFAULT_OPENGL_WINDOW", None)
        yield environment
        server.terminate()


def test_a_plain_window_shows_the_structures(window, render_command, middle_of, until):
    def shown():
        assert process.poll() is None
        return middle_of(ImageGrab.grab(xdisplay=window["DISPLAY"]), 3)

    def closed():
        subprocess.run(["xdotool", "mousemove", "300", "240", "key", "q"], env=window, check=True)
        return process.poll() is not None

    with subprocess.Popen([*render_command, "--window", "--size", "640x480"], env=window) as process:
        try:
            until(shown)
            until(closed)
            assert process.returncode == 0
        finally:
            process.kill()


def test_with_a_display_a_browser_gets_a_ticket_and_closing_the_page_ends_it(
    window, render_command, page, until, tmp_path
):
    opener = tmp_path / "open"
    opener.write_text('#!/bin/sh\necho "$1" > draft; mv draft address\n')
    opener.chmod(0o700)
    environment = window | {"BROWSER": str(opener)}
    with subprocess.Popen(render_command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = process.stdout.readline().split()[-1]
            until((tmp_path / "address").exists)
            ticket = (tmp_path / "address").read_text().strip()
            assert ticket != printed
            page.browser.get(ticket)
            page.counts(3)
            page.browser.get(ticket)
            assert "with its key" in page.text("body")
            page.browser.get("about:blank")
            until(lambda: process.poll() is not None)
            assert process.returncode == 0
        finally:
            process.kill()
