"""The steps on the grid, each against a slow and plain way to the same answer."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from volseg import Grid, Volume
from volseg.cluster.linkage import AREA
from volseg.evidence.kinds import choose_kind
from volseg.features import sheets
from volseg.features.coarse import Coarse, pooled
from volseg.separate.basins import NEIGHBOURS, find_basins
from volseg.separate.depth import DEEPEST, find_depth, in_voxels
from volseg.separate.graph import VOXELS
from volseg.separate.scope import Scope
from volseg.separate.separation import separate
from volseg.workspace.blocks import Workspace, read, whole


@given(st.tuples(*[st.integers(1, 14)] * 3), st.tuples(*[st.sampled_from([1, 1, 2, 3])] * 2), st.integers(0, 99))
def test_depth_is_the_distance_to_another_phase(shape, spacing, seed):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)
    phase, grid = np.digitize(field, [-0.05, 0.05]).astype(np.uint8), Grid(shape, (1, *spacing))
    depth = in_voxels(find_depth(phase, grid, Workspace()))
    assert not depth[phase == 0].any()
    for own in (1, 2):
        exact = DEEPEST**0.5 if (phase == own).all() else ndimage.distance_transform_edt(phase == own, grid.aspect)
        np.testing.assert_allclose(depth[phase == own], np.broadcast_to(exact, shape)[phase == own], rtol=0.045)


def test_climbs_cross_blocks_and_end_at_the_maxima():
    shape = (6, 100, 200)
    density = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=shape), 5).astype(np.float32)
    basins = find_basins(lambda box: read(density, box), np.ones(shape, np.uint8), Grid(shape), Workspace())
    maxima = np.argwhere(density == ndimage.maximum_filter(density, 3, mode="nearest"))
    assert sorted(map(tuple, basins.peaks[1:])) == sorted(map(tuple, maxima))

    found = basins.read(whole(shape))
    for voxel in np.random.default_rng(2).integers(0, shape, (200, 3)):
        start = found[tuple(voxel)]
        while True:
            steps = NEIGHBOURS[((voxel + NEIGHBOURS >= 0) & (voxel + NEIGHBOURS < shape)).all(axis=1)]
            slopes = (density[tuple((voxel + steps).T)] - density[tuple(voxel)]) / np.linalg.norm(steps, axis=1)
            if slopes.max() <= 0:
                break
            voxel = voxel + steps[slopes.argmax()]
        assert tuple(basins.peaks[start]) == tuple(voxel)


def test_a_plateau_drains_to_one_basin():
    ones = np.ones((5, 100, 7), np.uint8)
    assert len(find_basins(lambda box: read(ones, box), ones, Grid(ones.shape), Workspace()).peaks) == 2


def test_the_graph_counts_every_voxel_and_face_once(pack):
    evidence = choose_kind(Volume(pack[0], Grid(pack[0].shape)), Workspace()).prepare()
    separation = separate(Scope(evidence, (1,)), Workspace())
    basins, graph = separation.basins.read(whole(pack[0].shape)), separation.graph
    np.testing.assert_array_equal(graph.sums[1:, VOXELS], np.bincount(basins.ravel())[1:])
    assert [graph.box(k) for k in range(1, len(graph.sums))] == ndimage.find_objects(basins)
    sides = [(np.delete(basins, 0, axis), np.delete(basins, -1, axis)) for axis in range(3)]
    assert graph.links[:, AREA].sum() == sum(((a != b) & (a > 0) & (b > 0)).sum() for a, b in sides)


def test_a_coarse_field_gives_a_ramp_back():
    z, y, x = np.indices((12, 12, 12), dtype=np.float32)
    ramp, factors, box = z + 2 * y - x, np.array([1, 2, 3]), (slice(2, 9),) * 3
    np.testing.assert_allclose(Coarse(pooled(ramp, factors), factors).on(box), ramp[box], atol=1e-4)


@given(st.tuples(*[st.floats(1, 8)] * 2), st.floats(0.5, 9), st.integers(0, 99))
def test_the_margin_covers_a_step_in_any_direction(thicker, width, seed):
    aspect, rng = np.array([*thicker, 1]), np.random.default_rng(seed)
    across = rng.normal(size=(2000, 3))
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    steps = sheets._step(width, np.linalg.norm(across / aspect, axis=1))
    assert (np.floor(np.abs(across.T * steps)).max(axis=1) + 1 <= sheets.margin(aspect, width)).all()


@given(st.integers(0, 99), st.sampled_from([1e-25, 1, 1e25]))
def test_main_axes_are_those_of_the_largest_eigenvalue_at_any_scale(seed, scale):
    matrices = np.random.default_rng(seed).integers(-2, 3, (200, 3, 3))  # many with equal eigenvalues, or none
    matrices = (matrices + matrices.mT) * (np.arange(200) > 0)[:, None, None]
    axes = sheets._main_axes((matrices[:, [0, 1, 2, 0, 1, 2], [0, 1, 2, 1, 2, 0]].T * scale).astype(np.float32))
    values = np.linalg.eigvalsh(matrices)
    plain = values[:, 2] - values[:, 1] > 0.1
    np.testing.assert_allclose(np.linalg.norm(axes, axis=0), 1, atol=1e-5)
    np.testing.assert_allclose(np.einsum("in,nij,jn->n", axes, matrices, axes)[plain], values[plain, 2], atol=1e-4)
