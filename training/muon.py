"""The Muon optimiser (Jordan et al. 2024) for convolutions. PyTorch's own takes only matrices."""

from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM, WEIGHT_DECAY = 0.95, 0.02


class Muon(torch.optim.Optimizer):
    """Steps along the momentum with all its singular values set to 1."""

    def __init__(self, kernels: Iterable[Tensor], lr: float) -> None:
        super().__init__(kernels, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        for kernel in group["params"]:
            momentum = (
                self.state[kernel].setdefault("momentum", torch.zeros_like(kernel)).lerp_(kernel.grad, 1 - MOMENTUM)
            )
            direction = kernel.grad.lerp(momentum, MOMENTUM).movedim(1, -1)  # as it lies in memory
            update = _orthogonal(direction.flatten(1)).view(direction.shape).movedim(-1, 1)
            kernel.mul_(1 - group["lr"] * WEIGHT_DECAY).sub_(update, alpha=group["lr"])


def _orthogonal(matrix: Tensor) -> Tensor:
    """By Newton-Schulz iteration, carried out on the small Gram matrix alone."""
    matrix = matrix / (matrix.norm() + 1e-12)
    gram, identity = matrix @ matrix.T, torch.eye(len(matrix))
    product = identity
    for _ in range(5):
        factor = 3.4445 * identity - 4.775 * gram + 2.0315 * gram @ gram
        gram, product = factor @ gram @ factor, factor @ product
    return product @ matrix
