"""A residual 3-D U-Net whose first level has half the resolution of its input."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import relu


class Residual(nn.Module):
    """Starts as the identity, which lets a network with no normalisation train on tiny batches."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv3d(width, width, 3, padding=1), nn.Conv3d(width, width, 3, padding=1)
        nn.init.zeros_(self.second.weight)

    def forward(self, features: Tensor) -> Tensor:
        return relu(features + self.second(relu(self.first(features))))


class UNet(nn.Module):
    """From (batch, 1, z, y, x), with sides that every level can halve, to logits: `outputs` for each voxel, and one
    for the whole image being of the network's kind. `widths` are the channels at each level.
    """

    def __init__(self, widths: tuple[int, ...], outputs: int) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv3d(1, widths[0], 4, 2, 1), nn.ReLU(), Residual(widths[0]))
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv3d(fine, coarse, 2, 2), nn.ReLU(), Residual(coarse))
            for fine, coarse in pairwise(widths)
        )
        self.bottom = Residual(widths[-1])
        self.up = nn.ModuleList(
            nn.Sequential(nn.ConvTranspose3d(coarse, fine, 2, 2), Residual(fine))
            for coarse, fine in pairwise(widths[::-1])
        )
        self.head = nn.ConvTranspose3d(widths[0], outputs, 2, 2)
        nn.init.constant_(self.head.bias, -3)  # most voxels are nothing
        self.kind = nn.Linear(widths[-1], 1)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        image = image.clamp(-1100, 3000) / 150
        levels = [self.stem((image + (image * image + 1).sqrt()).log())]  # asinh, which the exporter lacks
        for down in self.down:
            levels.append(down(levels[-1]))
        features = self.bottom(levels.pop())
        kind = self.kind(features.mean((2, 3, 4)))
        for widen, residual in self.up:
            features = residual(levels.pop() + widen(features))
        return self.head(features), kind
