from itertools import permutations

import numpy as np
import pytest
import pyvista as pv
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy import ndimage

from volseg import Grid, LabelMap
from volseg.measure import surfaces as module


def surfaces(labelmap, **meshing):
    for found in module.surfaces(labelmap, **meshing):
        triangles = found.own_triangles()
        for structure, (p, t), (last_p, last_t) in zip(found.structures, found.starts, found.starts[1:], strict=False):
            yield structure, found._replace(points=found.points[p:last_p], triangles=triangles[t:last_t])


def meshes(labels, grid, **meshing):
    found = surfaces(LabelMap(labels.astype(np.uint8), grid), **meshing)
    # As an STL file is read: in single precision, and with equal points joined.
    return [(s, trimesh.Trimesh(surface.points.astype(np.float32), surface.triangles)) for s, surface in found]


@pytest.mark.parametrize(("spacing", "error"), [((1, 1, 1), 0.15), ((1, 1, 3), 0.35)])
def test_a_ball_is_round_and_in_its_place(spacing, error):
    grid = Grid((50 // spacing[2], 50, 50), spacing, (100, -50, 7))
    centre = np.add(grid.origin, 24.3)
    labels = np.linalg.norm(grid.to_points(np.moveaxis(np.indices(grid.shape), 0, -1)) - centre, axis=-1) < 20
    ((_, surface),) = surfaces(LabelMap(labels.astype(np.uint8), grid))
    radii = np.linalg.norm(surface.points - centre, axis=1)
    assert np.sqrt(np.mean((radii - 20) ** 2)) < error
    assert trimesh.Trimesh(surface.points, surface.triangles).area == approx(4 * np.pi * 20**2, rel=0.015)
    cosines = np.sum(surface.normals() * (surface.points - centre), axis=1) / radii
    assert np.degrees(np.arccos(cosines.clip(max=1))).mean() < 6


@given(st.integers(0, 999), st.tuples(*[st.integers(1, 9)] * 3), st.sampled_from([1, -1]), st.floats(0.05, 0.9))
def test_any_shape_is_closed_and_faces_outward(seed, shape, handedness, share):
    rng = np.random.default_rng(seed)
    grid = Grid(shape, (0.5, 1, 2), direction=np.diag([1, handedness, 1]))
    labels = rng.integers(1, 3, shape) * (rng.random(shape) < share)
    for _, mesh in meshes(labels, grid):
        assert mesh.is_watertight and mesh.is_winding_consistent and mesh.volume > 0
    for structure, mesh in meshes(labels > 0, grid, cavities=True):
        crumbs = ndimage.label(labels > 0)[1] > 1
        assert mesh.volume == approx(structure.voxels * grid.voxel_volume, rel=0.15 if crumbs else 1e-3)


@pytest.mark.parametrize(("smoothing", "overlap"), [(0, 0.03), (1, 0.03), (2, 0.1)])
def test_neighbours_do_not_overlap_and_lose_little(smoothing, overlap):
    grid, centres = Grid((24, 48, 48), (1, 1, 2)), np.random.default_rng(0).uniform(8, 40, (5, 3))
    far = np.linalg.norm(grid.to_points(np.moveaxis(np.indices(grid.shape), 0, -1))[..., None, :] - centres, axis=-1)
    found = meshes((far.argmin(axis=-1) + 1) * (far.min(axis=-1) < 17), grid, smoothing=smoothing)
    for (structure, ours), (_, theirs) in permutations(found, 2):
        assert pv.wrap(ours).compute_implicit_distance(pv.wrap(theirs))["implicit_distance"].min() > -overlap
        assert ours.volume == approx(structure.voxels * grid.voxel_volume, rel=0.06)


def test_one_shell_unless_a_piece_is_large_or_a_cavity_holds_something():
    labels = np.zeros((20, 20, 50))
    labels[2:18, 2:18, 2:18], labels[5:15, 5:15, 5:15], labels[3, 3, 22] = 1, 0, 1
    shells = lambda: [mesh.body_count for _, mesh in meshes(labels, Grid(labels.shape))]  # noqa: E731
    assert shells() == [1]
    labels[8:12, 8:12, 8:12], labels[5:12, 5:12, 30:37] = 2, 1
    assert shells() == [3, 1]


@pytest.mark.slow
@given(st.integers(0, 999), st.sampled_from([4, 60, 400]))
def test_any_reduced_surface_is_manifold(seed, triangles):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(10, 12, 14)), 1)
    labels = (field > 0.03) + 2 * (field < -0.1)
    for (_, whole), (_, mesh) in zip(*(meshes(labels, Grid(labels.shape), triangles=n) for n in (None, triangles))):  # noqa: B905
        assert mesh.is_watertight and mesh.is_winding_consistent and mesh.euler_number == whole.euler_number
        assert len(mesh.faces) < max(triangles + 1, len(whole.faces) / 2)


def test_a_reduced_surface_is_closed_and_keeps_its_shape():
    ball = np.linalg.norm(np.indices((44,) * 3) - 21.6, axis=0) < 20
    ((structure, mesh),) = meshes(ball, Grid(ball.shape), triangles=1000)
    assert 900 < len(mesh.faces) <= 1000 and mesh.is_watertight
    assert mesh.volume == approx(structure.voxels, rel=0.02)


def test_a_wire_on_a_block_survives_and_a_cavity_stays_hollow_on_request():
    labels = np.zeros((30, 12, 12))
    labels[:12], labels[12:, 6, 6], labels[4:8, 4:8, 4:8] = 1, 1, 0
    ((_, mesh),) = meshes(labels, Grid(labels.shape), cavities=True)
    assert mesh.bounds[1, 2] > 28.9
    assert mesh.euler_number == 4
    wire = mesh.vertices[np.abs(mesh.vertices[:, 2] - 20) < 3]
    assert np.ptp(wire[:, :2], axis=0).min() > 0.5


def test_a_surface_does_not_depend_on_which_others_are_made_with_it():
    labels = np.arange(1, 1001, dtype=np.uint16).reshape(10, 10, 10).repeat(7, 0).repeat(5, 1).repeat(6, 2)
    grid = Grid(labels.shape)
    together = dict(surfaces(LabelMap(labels, grid)))
    assert [structure.label for structure in together] == list(range(1, 1001))
    fewer = np.where(labels == 500, labels, labels * 0 + 1000)
    for structure, alone in list(surfaces(LabelMap(fewer, grid)))[:1]:
        assert np.array_equal(together[structure].triangles, alone.triangles)
        assert together[structure].points == approx(alone.points, abs=1e-3)
