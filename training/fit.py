"""The training loop. Each step's examples follow from the seed and the step's number, so a run resumes exactly."""

import time
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from training.chance import Chance
from training.library import STRANGERS, Library, draw
from training.muon import Muon
from training.network import UNet

BATCH = 2
KERNEL_RATE, OTHER_RATE = 0.006, 0.001
WARM_UP, DECAYING = 200, 0.95
"""The steps over which the rate rises, and the last share of all steps, over which it falls to 0."""
AVERAGED = 300
"""About how many of the last steps the weights that are kept are a mean of."""
KIND_WEIGHT = 0.05
"""Low, since the kind is quickly learnt, and one number a scene makes for a noisy gradient."""
CHECKPOINT_EVERY = 250


def fit(library: Library, checkpoint: Path, steps: int, seed: int, start: Path | None) -> UNet:
    torch.manual_seed(seed)
    network = UNet(outputs=2)
    if start:
        network.load_state_dict(torch.load(start))
    averaged = deepcopy(network).requires_grad_(False)
    hidden = {name: p for name, p in network.named_parameters() if p.ndim == 5 and "head" not in name}
    muon = Muon(hidden.values(), KERNEL_RATE)
    adam = torch.optim.Adam([p for name, p in network.named_parameters() if name not in hidden], OTHER_RATE)
    parts: tuple[Any, ...] = (network, averaged, muon, adam)
    done = 0
    if checkpoint.exists():
        done, *states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)

    losses, began = [], time.monotonic()
    for step in range(done + 1, steps + 1):
        pace = min(step / WARM_UP, 1, (steps + 1 - step) / (DECAYING * steps))
        muon.param_groups[0]["lr"], adam.param_groups[0]["lr"] = pace * KERNEL_RATE, pace * OTHER_RATE
        batch = torch.from_numpy(np.array([draw(library, Chance(seed, step, k)) for k in range(BATCH)], np.float32))
        network.zero_grad()
        loss = _loss(network, batch)
        loss.sum().backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        muon.step()
        adam.step()
        for mean, weight in zip(averaged.parameters(), network.parameters(), strict=True):
            mean.lerp_(weight.detach(), 1 / min(AVERAGED, 1 + step / 10))
        losses.append(loss.detach().numpy())
        if step % CHECKPOINT_EVERY == 0 or step == steps:
            torch.save([step, *(part.state_dict() for part in parts)], checkpoint.with_suffix(".part"))
            checkpoint.with_suffix(".part").replace(checkpoint)
            means = "share {:.4f}, nearness {:.4f}, kind {:.4f}".format(*np.mean(losses, axis=0))
            print(f"step {step}: {means}, {time.monotonic() - began:.0f} s", flush=True)
            losses.clear()
    return averaged


def _loss(network: UNet, batch: Tensor) -> Tensor:
    """Of the share, the nearness and the kind. `batch` holds the fields of `Example` along its second axis."""
    image, targets, weights = batch.split([1, 2, 2], dim=1)
    with torch.autocast("cpu", torch.bfloat16, enabled=torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        logits, kind = network(image.contiguous(memory_format=torch.channels_last_3d))
    logits = logits.to(torch.float32, memory_format=torch.contiguous_format)
    by_voxel = binary_cross_entropy_with_logits(logits, targets, weights, reduction="none").mean((0, 2, 3, 4))
    is_bone = weights.flatten(1).any(1, keepdim=True).float()
    by_scene = binary_cross_entropy_with_logits(
        kind.float(), is_bone, KIND_WEIGHT * (1 + (1 - is_bone) * 0.25 / STRANGERS)
    )
    return torch.cat([by_voxel, by_scene[None]])
