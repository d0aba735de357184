"""The training command, on a few made-up skeletons."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

torch = pytest.importorskip("torch", reason="needs the training extra")

ROOT = Path(__file__).parents[1]
NETWORKS = {"ct": ("bone", 2), "mri": ("tissue", 6)}


def train(kind, folder, steps):
    options = [f"--steps={steps}", "--skeletons=1", "--batch=1", "--side=48"]
    command = [sys.executable, "-m", "training", kind, folder, *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("kind", NETWORKS)
def test_training_resumes_and_writes_a_network_like_the_shipped_one(kind, tmp_path, monkeypatch):
    monkeypatch.delenv("VOLSEG_DATA", raising=False)
    name, outputs = NETWORKS[kind]
    written, shipped = tmp_path / f"{name}.onnx", ROOT / f"volseg/evidence/{kind}/{name}.onnx"
    assert "step 2:" in train(kind, tmp_path, 2)
    first = written.read_bytes()
    assert train(kind, tmp_path, 3).startswith("step 3:")
    assert written.read_bytes() != first

    image = np.random.default_rng(0).normal(0, 300, (1, 1, 16, 48, 32)).astype(np.float32)
    for weights in (written, shipped):
        logits, likeness = onnxruntime.InferenceSession(weights).run(None, {"image": image})
        assert (logits.shape, likeness.size) == ((1, outputs, 16, 48, 32), 1)
        assert np.isfinite(logits).all()


def test_the_shipped_weights_are_small():
    assert 0 < sum(path.stat().st_size for path in ROOT.glob("volseg/evidence/*/*.onnx")) < 5e6


@pytest.mark.slow
@pytest.mark.parametrize("kind", NETWORKS)
def test_examples_follow_from_their_seed_and_mark_where_bones_meet(kind, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from training.chance import Chance
    from training.library import Library
    from training.network import UNet
    from training.recipes import RECIPES

    recipe = RECIPES[kind]
    UNet(recipe.widths, recipe.outputs).load_state_dict(torch.load(ROOT / f"training/{kind}/{recipe.weights}.pt"))
    library = Library(recipe.shelves(None, 0, 1), tmp_path)
    examples = [recipe.draw(library, Chance((0, k), 40)) for k in range(20)]
    assert all(map(torch.equal, examples[7], recipe.draw(library, Chance((0, 7), 40))))
    assert all(field.isfinite().all() for example in examples for field in example)
    targets = torch.stack([example.targets for example in examples], dim=1).float()
    assert targets.min() == 0 and targets[0].max() == targets[1].max() == 1
    assert 0.001 < (targets[1][targets[0] > 0.5] > 0.1).float().mean() < 0.5
