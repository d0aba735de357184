"""A residual 3-D U-Net that works at half the resolution of its input, and at a quarter and an eighth."""

import torch
from torch import Tensor, nn
from torch.nn.functional import relu

WIDTHS = (32, 48, 80)
"""Channels at each level. The first level takes most of the time, and the last most of the weights."""


class Residual(nn.Module):
    """Starts as the identity, which lets a network with no normalisation train on tiny batches."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv3d(width, width, 3, padding=1), nn.Conv3d(width, width, 3, padding=1)
        nn.init.zeros_(self.second.weight)

    def forward(self, features: Tensor) -> Tensor:
        return relu(features + self.second(relu(self.first(features))))


class UNet(nn.Module):
    """From (batch, 1, z, y, x) Hounsfield units above soft tissue, with sides that are multiples of 8, to logits:
    `outputs` for each voxel, and one for the whole image being a CT of bone.
    """

    def __init__(self, outputs: int) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.stem = nn.Sequential(nn.Conv3d(1, fine, 4, 2, 1), nn.ReLU(), Residual(fine))
        self.to_middle = nn.Sequential(nn.Conv3d(fine, middle, 2, 2), nn.ReLU(), Residual(middle))
        self.to_coarse = nn.Sequential(nn.Conv3d(middle, coarse, 2, 2), nn.ReLU(), Residual(coarse), Residual(coarse))
        self.from_coarse, self.middle = nn.ConvTranspose3d(coarse, middle, 2, 2), Residual(middle)
        self.from_middle, self.fine = nn.ConvTranspose3d(middle, fine, 2, 2), Residual(fine)
        self.head = nn.ConvTranspose3d(fine, outputs, 2, 2)
        self.kind = nn.Linear(coarse, 1)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        image = image.clamp(-1100, 3000) / 150
        fine = self.stem((image + (image * image + 1).sqrt()).log())  # asinh, which the exporter lacks
        middle = self.to_middle(fine)
        coarse = self.to_coarse(middle)
        middle = self.middle(middle + self.from_coarse(coarse))
        return self.head(self.fine(fine + self.from_middle(middle))), self.kind(coarse.mean((2, 3, 4)))
