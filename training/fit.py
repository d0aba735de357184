"""The training loop. Each step's examples follow from the seed and the step's number, so a run resumes exactly."""

import time
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from training.examples import Example
from training.muon import Muon
from training.network import UNet
from training.recipes import STRANGERS

KERNEL_RATE, OTHER_RATE = 0.006, 0.001
WARM_UP, DECAYING = 200, 0.95
"""The steps over which the rate rises, and the last share of all steps, over which it falls to 0."""
AVERAGED = 300
"""About how many of the last steps the weights that are kept are a mean of."""
KIND_WEIGHT = 0.03
"""Low, since the kind is quickly learnt, and one number a scene makes for a noisy gradient."""
CHECKPOINT_EVERY = 500


class Training:
    """A network on its way, which takes up from `checkpoint` if there is one. `averaged` is the result."""

    def __init__(self, network: UNet, checkpoint: Path, device: str) -> None:
        self.network, self.checkpoint, self.device = network.to(device), checkpoint, device
        self.averaged = deepcopy(network).requires_grad_(False)
        hidden = {name: p for name, p in network.named_parameters() if p.ndim == 5 and "head" not in name}
        self.muon = Muon(hidden.values(), KERNEL_RATE)
        self.adam = torch.optim.Adam([p for name, p in network.named_parameters() if name not in hidden], OTHER_RATE)
        self.parts: tuple[Any, ...] = (network, self.averaged, self.muon, self.adam)
        self.done = 0
        if checkpoint.exists():
            self.done, *states = torch.load(checkpoint, device)
            part: Any
            for part, state in zip(self.parts, states, strict=True):
                part.load_state_dict(state)

    def run(self, batches: Iterable[Example], steps: int) -> None:
        """`batches` are those of the steps that are left."""
        losses, began = [], time.monotonic()
        means, weights = list(self.averaged.parameters()), [weight.detach() for weight in self.network.parameters()]
        for step, batch in enumerate(batches, self.done + 1):
            pace = min(step / WARM_UP, 1, (steps + 1 - step) / (DECAYING * steps))
            self.muon.param_groups[0]["lr"], self.adam.param_groups[0]["lr"] = pace * KERNEL_RATE, pace * OTHER_RATE
            self.network.zero_grad()
            loss = self._loss(Example(*(field.to(self.device, non_blocking=True) for field in batch)))
            loss.sum().backward()
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0)
            self.muon.step()
            self.adam.step()
            torch._foreach_lerp_(means, weights, 1 / min(AVERAGED, 1 + step / 10))
            losses.append(loss.detach())
            if step % CHECKPOINT_EVERY == 0 or step == steps:
                torch.save([step, *(part.state_dict() for part in self.parts)], self.checkpoint.with_suffix(".part"))
                self.checkpoint.with_suffix(".part").replace(self.checkpoint)
                listed = " ".join(f"{loss:.4f}" for loss in torch.stack(losses).mean(0).tolist())
                print(f"step {step}: losses {listed}, {time.monotonic() - began:.0f} s", flush=True)
                losses.clear()

    def _loss(self, batch: Example) -> Tensor:
        """Of each output, and of the kind."""
        bfloat16 = self.device != "cpu" or torch.ops.mkldnn._is_mkldnn_bf16_supported()
        with torch.autocast(self.device, torch.bfloat16, enabled=bfloat16):
            logits, kind = self.network(batch.image.contiguous(memory_format=torch.channels_last_3d))
        logits = logits.to(torch.float32, memory_format=torch.contiguous_format)
        by_voxel = binary_cross_entropy_with_logits(
            logits, batch.targets.float(), batch.weights.float(), reduction="none"
        )
        rarity = 1 + (1 - batch.of_the_kind) * 0.25 / STRANGERS
        by_scene = binary_cross_entropy_with_logits(kind.float(), batch.of_the_kind, KIND_WEIGHT * rarity)
        return torch.cat([by_voxel.mean((0, 2, 3, 4)), by_scene[None]])
