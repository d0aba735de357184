import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image


def volseg(*arguments, **environment):
    command = [sys.executable, "-m", "volseg", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, encoding="cp1252")


def test_a_name_that_the_terminal_cannot_encode_is_escaped(three_beads, tmp_path):
    seeds = tmp_path / "seeds.json"
    seeds.write_text(json.dumps({"points": [{"name": "骨 é", "at": [16, 20, 20]}]}))
    run = volseg("segment", three_beads, "--seeds", seeds, PYTHONIOENCODING="cp1252")
    assert run.returncode == 0, run.stderr
    assert r"\u9aa8 é" in run.stdout


@pytest.mark.parametrize("command", ["info", "segment"])
def test_damage_that_a_decoder_complains_of_is_one_line(command, tmp_path):
    for number, plane in enumerate(np.random.default_rng(0).integers(0, 40, (6, 64, 64), np.uint8)):
        Image.fromarray(plane).save(tmp_path / f"{number}.tif", compression="tiff_lzw")
    with (tmp_path / "3.tif").open("r+b") as file:
        file.seek(500)
        file.write(b"\xff" * 400)
    (line,) = volseg(command, tmp_path).stderr.splitlines()
    assert "3.tif: is cut off or damaged" in line
    assert "0x" not in line
