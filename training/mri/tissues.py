"""Paints flesh, joints, spines and bones as some sequence of MRI would show them. Lengths are millimetres."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from training.chance import NOISE, Chance, mix, noise, step
from training.mri.knees import PLATES
from training.sampling import sampled
from training.skeletons import FAR, Skeleton


class Signals(NamedTuple):
    fat: float
    marrow: float
    muscle: float
    cartilage: float
    fluid: float


SEQUENCES = {
    "T1": (0.17, [(0.9, 1), (0.55, 1), (0.2, 0.5), (0.25, 0.55), (0.12, 0.35)]),
    "proton density": (0.13, [(0.9, 1), (0.5, 1), (0.25, 0.55), (0.3, 0.65), (0.5, 0.95)]),
    "T2": (0.14, [(0.6, 1), (0.35, 0.9), (0.08, 0.3), (0.12, 0.4), (0.85, 1.2)]),
    "fat suppressed": (0.16, [(0.08, 0.35), (0.04, 0.3), (0.22, 0.55), (0.35, 0.8), (0.9, 1.3)]),
    "water excited": (0.18, [(0.07, 0.3), (0.02, 0.14), (0.4, 0.7), (0.55, 1), (0.4, 1.5)]),
    "water only": (0.05, [(0.05, 0.3), (0.05, 0.25), (0.75, 1), (0.85, 1.1), (0.8, 1.1)]),
    "gradient echo": (0.1, [(0.5, 1), (0.15, 0.65), (0.45, 0.9), (0.7, 1.05), (0.6, 1.2)]),
    "any": (0.12, [(0.06, 1), (0.04, 1), (0.1, 1), (0.15, 1), (0.1, 1.2)]),
}
"""How often each is drawn, and the range of each of its `Signals`."""


def draw_signals(chance: Chance) -> Signals:
    odds, ranges = zip(*SEQUENCES.values(), strict=True)
    return Signals(*(chance.scale(low, high) for low, high in ranges[chance.pick(list(odds))]))


@dataclass
class Canvas:
    """A scene being painted. Water and fat are kept apart, since a scanner shifts one against the other."""

    chance: Chance
    skeleton: Skeleton
    places: Tensor
    voxel: float
    signals: Signals
    water: Tensor = field(init=False)
    fat: Tensor = field(init=False)
    _read: dict[str, Tensor] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._read:
            self._read[name] = sampled(self.skeleton.fields[name], self.places)
        return self._read[name]

    def __contains__(self, name: str) -> bool:
        return name in self.skeleton.fields

    def inside(self, depth: Tensor) -> Tensor:
        return step(depth / self.voxel)

    def layer(self, depth: Tensor, thickness: Tensor | float) -> Tensor:
        """The share of each voxel that lies under a surface, but no deeper than `thickness`."""
        return (self.inside(depth) - self.inside(depth - thickness)).clip_(0)

    def streaks(self, across: float, along: float) -> Tensor:
        """Noise of deviation 1, drawn out along the body."""
        lengths = np.array(self.skeleton.shape[::-1]) * self.skeleton.step
        blur = 2.5 if across < 5 else 10
        gain, offset = lengths / NOISE * blur / (across, across, along), self.chance.rng.uniform(-1, 1, 3)
        places = torch.addcmul(self.chance.tensor(offset), self.places, self.chance.tensor(gain))
        return sampled(noise(blur, self.chance.device), places, beyond="reflection")

    def patches(self, blur: float, low: float, high: float, edge: float = 2.0) -> Tensor:
        """1 where a field exceeds a threshold from `low` to `high`."""
        return step(self.chance.field(blur, edge) - edge * self.chance.between(low, high))

    def varied(self, value: Tensor | float, blur: float, most: float) -> Tensor:
        return self.chance.field(blur, self.chance.between(0.2, 1) * most).exp_() * value

    def dark(self, most: float = 0.35) -> float:
        """The signal of fibrous tissue."""
        return self.signals.muscle * self.chance.scale(0.05, most)

    def paint(self, signal: Tensor | float, share: Tensor, fatty: bool = False) -> None:
        own, other = (self.fat, self.water) if fatty else (self.water, self.fat)
        own.addcmul_(signal - own, share)
        other.addcmul_(other, share, value=-1)


def flesh(canvas: Canvas) -> None:
    """Muscles in fat, as in the skeleton's CT or made up, with all that runs through them."""
    chance, signals = canvas.chance, canvas.signals
    if "flesh" in canvas and chance.odds(0.88):
        density = canvas["flesh"]
    else:
        density = (canvas.streaks(chance.scale(7, 18), chance.scale(20, 70)) * 150 + chance.between(-60, 120)).clip(
            -100, 50
        )
        if chance.odds(0.6):
            outside = chance.away(chance.direction() * (5, 1, 1)) - chance.between(65, 130) + chance.field(25, 4)
            outside = torch.minimum(outside, 3 * canvas["first"] - 3 * FAR + 6)
            density = mix(mix(density, -100, step(outside + chance.scale(3, 30))), -1000, step(outside / 3))
    marbled = density + canvas.streaks(chance.scale(1, 3), chance.scale(4, 15)) * chance.scale(6, 28)
    fatty = step((chance.between(-55, -5) - marbled) / chance.scale(10, 90))
    grain = canvas.streaks(chance.scale(0.8, 2), chance.scale(3, 12))
    canvas.water = canvas.varied(signals.muscle, 10, 0.15) * (1 + chance.between(0.02, 0.12) * grain)
    canvas.fat, fat = torch.zeros_like(density), canvas.varied(signals.fat, 25, 0.4 if signals.fat < 0.4 else 0.08)
    canvas.paint(fat, step(2 * (grain - chance.between(1, 3))) * chance.between(0.3, 1), fatty=True)
    between = abs(canvas.streaks(chance.scale(10, 20), 50)) * 18
    canvas.paint(fat, canvas.inside(canvas.varied(chance.scale(0.2, 1.5), 10, 0.8) - between - 0.5), fatty=True)
    canvas.paint(canvas.dark(), canvas.layer(chance.between(0, 3) - between, 1) * canvas.patches(10, -0.5, 2))
    canvas.paint(fat, fatty, fatty=True)

    fibrous = chance.either(signals.muscle, signals.muscle, canvas.dark(), (signals.muscle + signals.fluid) / 2)
    septa = step(0.3 - abs(canvas.streaks(chance.scale(2.5, 4.9), chance.scale(4, 12))) * 5) * canvas.patches(
        5, -1, 1.5, 1
    )
    canvas.paint(fibrous, septa * fatty * chance.between(0.1, 0.9))
    fascia = 4 * fatty * (1 - fatty) * canvas.patches(10, -1, 2)
    canvas.paint(chance.either(canvas.dark(), fibrous), fascia * chance.between(0, 0.8))
    for signal, across, widest in (
        (chance.either(signals.fluid, signals.muscle, fibrous), 4.5, 0.25),
        (canvas.dark(), 16, 0.3),
    ):
        tubes = torch.hypot(canvas.streaks(across, 3 * across), canvas.streaks(across, 5 * across))  # vessels; tendons
        share = canvas.inside((chance.between(0, widest) - tubes) * 1.4 * across - 0.3)
        canvas.paint(signal, share * (fatty if across < 5 else 1))
    if chance.odds(0.5):  # the CT's densest flesh
        canvas.paint(canvas.dark(), step((density - chance.between(75, 105)) / 20))
    for _ in range(chance.pick([3, 4, 3]) + ("disc" in canvas)):
        _lumps(canvas)
    canvas.paint(signals.muscle * chance.between(0.5, 1.5), step((-200 - density) / 100) * chance.between(0.3, 1))
    canvas.paint(0.0, step((-550 - density) / 200))


def _lumps(canvas: Canvas) -> None:
    """Cysts, tumours, organs and loops of bowel: smooth or mottled, and with a wall or without."""
    chance, signals = canvas.chance, canvas.signals
    blur = chance.either(5, 10, 10)
    depth = (chance.field(blur) - chance.between(0.8, 2.2)) * 1.4 * blur
    if chance.odds(0.2):
        depth = chance.scale(3, 20) - chance.away(chance.direction() * (5, 1, 1)) + chance.field(10, 2)
    elif chance.odds(0.6):
        middle, squash = chance.rng.uniform(-0.5, 0.5, 3) * chance.side, np.exp(chance.rng.normal(0, 0.2, 3))
        away = ((chance.places - chance.tensor(middle)) * chance.tensor(squash)).norm(dim=-1)
        depth = chance.scale(12, 50) - away + chance.field(10, chance.between(0, 3))
    depth = torch.minimum(depth, 3 * (canvas["first"] - chance.scale(1, 11)))
    signal = chance.either(
        signals.fluid,
        signals.fluid * chance.between(0.5, 1),
        signals.muscle,
        canvas.dark(),
        chance.scale(0.1, 1),
        1.3 * signals.muscle,
    )
    canvas.paint(chance.either(signals.muscle, canvas.dark()), canvas.inside(depth + chance.between(-0.5, 4)))
    canvas.paint(canvas.varied(signal, chance.either(1.3, 2.5, 5), chance.scale(0.02, 0.5)), canvas.inside(depth))


def joints(canvas: Canvas, depth: Tensor) -> None:
    """Cartilage between any two bones that are close. `depth` is under their surface."""
    chance = canvas.chance
    close = canvas.inside(chance.between(5, 9) - canvas["first"].clip(0) - canvas["second"].clip(0))
    canvas.paint(canvas.signals.cartilage * chance.between(0.5, 1), close)
    seam = canvas.inside(chance.between(-0.3, 1) - (canvas["second"] - canvas["first"]) / 2) * close * (depth < 0)
    canvas.paint(chance.either(canvas.signals.fluid, canvas.dark()), seam)


def knee(canvas: Canvas, depth: Tensor) -> list[Tensor]:
    """Ligaments, fluid, cartilage and menisci. Gives the share of each of `PLATES`, and of the menisci."""
    chance, signals, clear = canvas.chance, canvas.signals, canvas.inside(-depth)
    thickness, wear = chance.scale(1.7, 3.3), 1 - chance.odds(0.25) * canvas.patches(5, 0.7, 2, 1.5)
    surfaces = []
    for name in PLATES:
        own = canvas.varied(thickness * chance.scale(0.8, 1.25) * (1.4 if name == "patellar" else 1), 10, 0.3) * wear
        taper = ((chance.between(2, 4.5) - canvas[name]) / 3.5).clip(None, 1)
        surfaces.append(own * taper - canvas[f"under {name}"].clip(-0.5))
    outermost = torch.stack(surfaces).amax(0)
    ring = torch.minimum(chance.between(-1.5, 1) - canvas["meniscus"], chance.between(6.5, 10) - canvas["under tibial"])
    ring = torch.minimum(ring, chance.between(6, 9) - canvas["under femoral"])

    cavity = torch.maximum(torch.maximum(outermost, ring - 1.5), chance.between(-6, 0) - canvas["pouch"])
    cavity += canvas.varied(chance.scale(0.1, 2.5), chance.either(5, 10), 1.0).clip(None, 10) - 0.4
    canvas.paint(
        chance.either(canvas.dark(0.8), signals.muscle), canvas.inside(cavity + 1) * canvas.patches(10, -1, 1.5)
    )
    canvas.paint(canvas.varied(signals.fluid, 2.5, 0.15), canvas.inside(cavity))
    for name, most in (("cruciate", 1.0), ("tendon", 0.4)):
        signal = canvas.varied(canvas.dark(most), 2.5, 0.5)
        canvas.paint(signal, canvas.inside(chance.field(5, 0.4) + chance.between(-0.7, 0.7) - canvas[name]))

    meniscus = canvas.inside(torch.minimum(ring, -outermost - chance.between(0, 0.3))) * clear
    canvas.paint(canvas.varied(min(canvas.dark(0.9), 0.7 * signals.cartilage), 2.5, 0.4), meniscus)
    shares, film = [], chance.between(-0.2, 0.4)
    for k, surface in enumerate(surfaces):
        facing = torch.maximum(surfaces[k - 1], surfaces[k - 2])
        shares.append(
            torch.minimum(canvas.inside(torch.minimum(surface, (surface - facing) / 2 - max(film, 0))), clear)
        )
    seam = canvas.inside(outermost) * clear
    canvas.paint(chance.either(signals.fluid, canvas.dark(), signals.cartilage), seam)
    deep_layer = 1 - chance.between(0, 0.6) * (depth / chance.between(0.7, 2)).clip(None, 0).exp()
    signal = canvas.varied(signals.cartilage, chance.either(2.5, 5), 0.2) * deep_layer
    canvas.paint(signal, (sum(shares) / clear.clip(0.05)).clip_(0, 1) * (outermost > -1))
    return [*shares, meniscus]


def spine(canvas: Canvas) -> None:
    """The canal with its cord or its roots, and discs from plump to dry."""
    chance, signals = canvas.chance, canvas.signals
    canal, column = canvas["canal"] + chance.field(10, 0.5), canvas["column"]
    canvas.paint(signals.fat, canvas.inside(chance.between(7, 11) - canal) * chance.between(0.3, 1), fatty=True)
    sac = torch.minimum(chance.between(5.5, 9.5) - canal, column - chance.between(0.5, 3))
    canvas.paint(canvas.dark(), canvas.inside(sac + chance.between(0, 1.2)))
    canvas.paint(canvas.varied(signals.fluid, 10, 0.1), canvas.inside(sac))
    cord = canvas.inside(chance.between(2.5, 4.5) - canal) if chance.odds(0.5) else step(canvas.streaks(1, 30) - 0.5)
    canvas.paint(signals.muscle * chance.between(1, 1.8), cord * canvas.inside(sac - 1))

    ligament = canvas.varied(chance.scale(0.3, 2), 10, 0.6)
    canvas.paint(canvas.dark(0.6), canvas.inside(ligament - column.clip(canvas["first"].clip(None, 1) - 1)))
    disc = canvas.inside(canvas.varied(chance.between(1.2, 3), 10, 0.3) - canvas["disc"])
    wet = chance.either(signals.cartilage, signals.cartilage, (signals.cartilage + signals.fluid) / 2)
    annulus = wet * chance.scale(0.12, 1)
    hydration = step(chance.field(10, 0.4) + chance.between(-0.5, 0.8))
    nucleus = step((-column - chance.between(0.5, 6)) / chance.between(2, 8)) * hydration
    cleft = 1 - chance.between(-0.1, 0.6) * step(1 - (canvas["second"] - canvas["first"]) / 2)
    canvas.paint(canvas.varied(mix(annulus, wet * chance.between(0.8, 1.3), nucleus), 2.5, 0.2) * cleft, disc)
    canvas.paint(canvas.dark(0.6), disc * canvas.inside(chance.between(-0.3, 1.6) - canvas["first"]))  # end plates


def bone(canvas: Canvas, depth: Tensor, covered: Tensor) -> None:
    """A dark wall round marrow that is fatty, red, scarred or swollen. The wall is thin where it is `covered`."""
    chance, signals = canvas.chance, canvas.signals
    thin = canvas.varied(chance.scale(0.3, 1.4), 5, 0.4)
    if "wall" in canvas:
        wall = torch.maximum(thin, canvas["wall"] * chance.between(0.7, 1.4))
    else:
        wall = thin * (1 + chance.between(0, 1.5) * ((9 - canvas["radius"]) / 5).clip(0, 1))
    wall = mix(wall, thin, covered) * (chance.scale(0.3, 1) if "disc" in canvas else 1)
    if chance.odds(0.6):  # periosteum and the vessels on it
        signal = chance.either(signals.muscle, signals.muscle, signals.cartilage, canvas.dark())
        share = canvas.layer(depth + 1.2, 1.5) * canvas.patches(5, -2, 0.5, 1) * chance.between(0.2, 0.9)
        canvas.paint(signal, share * (1 - covered))
    canvas.paint(canvas.dark(0.25), canvas.inside(depth))

    texture = 1 + chance.field(chance.either(0.6, 0.6, 1.3), chance.scale(0.03, 0.22))
    red = chance.between(0, 0.95) if "disc" in canvas or chance.odds(0.1) else 0
    level = (1 - red) * signals.marrow + red * signals.muscle * chance.between(0.6, 1.15)
    marrow = canvas.inside(depth - wall)
    canvas.paint(canvas.varied(level, 10, 0.2) * texture, marrow, fatty=True)
    for odds, signal, patches in (
        (0.45, signals.muscle * chance.between(0.4, 1), lambda: canvas.patches(10, -0.5, 1.5, 0.7)),  # red marrow
        (0.25, signals.fluid, lambda: canvas.patches(5, 1.3, 2.5, 1)),  # oedema and cysts
        (0.25, canvas.dark(), lambda: canvas.patches(2.5, 1.5, 2.5)),  # sclerosis
        (0.25, signals.fat, lambda: canvas.patches(5, 0.8, 2, 1.5)),
        (0.6, chance.either(canvas.dark(), canvas.dark(), signals.muscle), lambda: _growth_plate(canvas)),
    ):
        if chance.odds(odds):
            canvas.paint(signal * texture, patches() * marrow * chance.between(0.2, 0.9))


def _growth_plate(canvas: Canvas) -> Tensor:
    """Thin scars across the body's axis, which are no joints."""
    chance = canvas.chance
    height = canvas.places[..., 2] * (canvas.skeleton.shape[0] * canvas.skeleton.step / 2) + chance.field(10, 3)
    apart = chance.between(35, 70)
    height = (height + chance.field(2.5, 0.5) + chance.between(0, apart)) % apart - apart / 2
    return canvas.inside(chance.between(0, 0.8) - abs(height)) * canvas.patches(2.5, -2, 0, 1)
