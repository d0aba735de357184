"""The Muon optimiser (Jordan et al. 2024) for convolutions. PyTorch's own takes only matrices."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn.functional import normalize

MOMENTUM, WEIGHT_DECAY = 0.95, 0.02


class Muon(torch.optim.Optimizer):
    """Steps along the momentum with all its singular values set to 1."""

    def __init__(self, kernels: Iterable[Tensor], lr: float) -> None:
        super().__init__(kernels, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        kernels, gradients = group["params"], [kernel.grad for kernel in group["params"]]
        momenta = [self.state[k].get("momentum") if self.state[k] else self._start(k) for k in kernels]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        torch._foreach_mul_(kernels, 1 - group["lr"] * WEIGHT_DECAY)
        alike = defaultdict(list)  # one call for all kernels of a shape, since a GPU spends most time on calls
        for kernel, direction in zip(kernels, torch._foreach_lerp(gradients, momenta, MOMENTUM), strict=True):
            alike[kernel.shape].append((kernel.movedim(1, -1), direction.movedim(1, -1)))  # as they lie in memory
        for pairs in alike.values():
            directions = torch.stack([direction for _, direction in pairs])
            updates = _orthogonal(directions.flatten(2)).view(directions.shape)
            torch._foreach_sub_([kernel for kernel, _ in pairs], updates.unbind(), alpha=group["lr"])

    def _start(self, kernel: Tensor) -> Tensor:
        return self.state[kernel].setdefault("momentum", torch.zeros_like(kernel))


def _orthogonal(matrices: Tensor) -> Tensor:
    """By Newton-Schulz iteration."""
    matrices = normalize(matrices, dim=(1, 2))
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445)
    return matrices
