"""The training command, on a few made-up skeletons."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

pytest.importorskip("torch", reason="needs the training extra")

ROOT = Path(__file__).parents[1]


def train(folder, steps):
    command = [sys.executable, "-m", "training", folder, f"--steps={steps}", "--skeletons=1"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_training_resumes_and_writes_a_network_like_the_shipped_one(tmp_path, monkeypatch):
    monkeypatch.delenv("VOLSEG_DATA", raising=False)
    assert "step 2:" in train(tmp_path, 2)
    first = (tmp_path / "bone.onnx").read_bytes()
    assert not train(tmp_path, 2)
    assert (tmp_path / "bone.onnx").read_bytes() == first
    assert "step 3:" in train(tmp_path, 3)
    assert (tmp_path / "bone.onnx").read_bytes() != first

    image = np.random.default_rng(0).normal(0, 300, (1, 1, 8, 24, 16)).astype(np.float32)
    for weights in (tmp_path / "bone.onnx", ROOT / "volseg/evidence/ct/bone.onnx"):
        logits, kind = onnxruntime.InferenceSession(weights).run(None, {"image": image})
        assert (logits.shape, kind.size) == ((1, 2, 8, 24, 16), 1)
        assert np.isfinite(logits).all()
        assert weights.stat().st_size < 5e6


def test_examples_follow_from_their_seed_and_mark_where_bones_meet(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from training.chance import Chance
    from training.library import build, draw

    library = build(None, tmp_path, seed=0, count=1)
    examples = np.array([draw(library, Chance(0, k)) for k in range(20)])
    assert np.array_equal(examples[7], draw(library, Chance(0, 7)))
    image, share, nearness, weight, _ = examples.swapaxes(0, 1)
    assert np.isfinite(examples).all()
    assert min(share.min(), nearness.min()) >= 0 and max(share.max(), nearness.max()) == pytest.approx(1)
    assert np.median(image[share > 0.5]) > np.median(image[(share < 0.5) & (weight > 0)]) + 100
    assert 0.01 < (nearness[share > 0.5] > 0.5).mean() < 0.5
