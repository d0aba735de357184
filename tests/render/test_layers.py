import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from volseg import Grid, LabelMap, VolsegError
from volseg.render.body import body_of
from volseg.render.display_options import DisplayOptions
from volseg.render.enclosure import enclosing
from volseg.render.layers import SURFACE, build_layers
from volseg.render.rgba import coloured_volume
from volseg.render.upright import upright


@st.composite
def grids(draw):
    direction = np.eye(3)[:, draw(st.permutations(range(3)))] * draw(st.tuples(*[st.sampled_from([-1, 1])] * 3))
    shape = draw(st.tuples(*[st.integers(1, 9)] * 3))
    return Grid(shape, draw(st.tuples(*[st.sampled_from([0.4, 1.0, 3.0])] * 3)), (5, -7, 11), direction)


@given(grids())
def test_turning_upright_moves_no_voxel(grid):
    array = np.arange(np.prod(grid.shape)).reshape(grid.shape)
    turned, new = upright(array, grid)
    np.testing.assert_allclose(np.reshape(new.direction, (3, 3)), np.eye(3))
    old_indices = np.transpose(np.unravel_index(turned.ravel(), grid.shape))
    np.testing.assert_allclose(new.to_points(np.argwhere(turned >= 0)), grid.to_points(old_indices), atol=1e-9)


@given(grids(), st.integers(0, 10**6))
def test_any_lone_voxel_is_drawn_where_it_lies(grid, seed):
    labels = np.zeros(grid.shape, np.uint8)
    index = np.random.default_rng(seed).integers(grid.shape)
    labels[tuple(index)] = 7
    drawn = build_layers(LabelMap(labels, grid), voxels=2000)
    inside = np.argwhere(drawn.layers["solid"].coverage >= SURFACE)
    np.testing.assert_allclose(drawn.grid.to_points(inside.mean(axis=0)), grid.to_points(index), atol=0.3)
    assert drawn.pick(grid.to_points(index), np.array([0, 0.6, 0.8]))[0] == 7


def test_smoothing_keeps_a_structures_size(balls):
    labelmap = balls((24, 20, 18, 14))
    drawn = build_layers(labelmap)
    volume = (drawn.layers["solid"].coverage >= SURFACE).sum() * drawn.grid.voxel_volume
    assert volume == pytest.approx(labelmap.structures[0].voxels, rel=0.03)


def test_the_volume_holds_only_the_colours_of_shown_structures(balls):
    labelmap = balls((17, 20, 18, 10), (24, 5, 5, 3), (31, 20, 18, 10))
    rgba = coloured_volume(labelmap, hide=2, voxels=100_000).rgba
    assert {*map(tuple, rgba[rgba[..., 3] > 0][:, :3])} == {*map(tuple, labelmap.colours[[1, 3]])}


def test_in_the_volume_a_housing_is_a_faint_shell_around_solid_parts(balls):
    rgba, grid, opacity = coloured_volume(balls((24, 20, 18, 16), (24, 20, 18, 5)), voxels=100_000)
    ray = np.rint(grid.to_indices([(x, 20, 18) for x in np.arange(6.5, 24, 0.5)])).astype(int)
    along = np.interp(rgba[..., 3][tuple(ray.T)], *np.transpose(opacity))
    assert 0 < along[:8].max() < 0.2
    assert along[10:16].max() == 0
    assert along[-1] == 1


def test_a_large_scan_is_reduced_to_fit_a_texture():
    labels = np.ones((3, 3, 9000), np.uint8)
    assert 1900 < max(coloured_volume(LabelMap(labels, Grid(labels.shape))).grid.shape) <= 2048
    labels = np.ones((120, 120, 120), np.uint8)
    assert np.prod(coloured_volume(LabelMap(labels, Grid(labels.shape)), voxels=64_000).grid.shape) < 130_000


def test_the_volume_is_made_without_vtk():
    code = (
        "import sys, numpy, volseg; from volseg.render.rgba import coloured_volume;"
        "coloured_volume(volseg.LabelMap(numpy.ones((4, 4, 4), 'u1'), volseg.Grid((4, 4, 4))), voxels=1000);"
        "print([name for name in sys.modules if name.startswith(('vtk', 'pyvista'))])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"


def test_only_what_surrounds_others_is_a_housing(balls):
    nested = balls((24, 20, 18, 16), (24, 20, 18, 9), (24, 20, 18, 4)).labels
    assert enclosing(nested, [1, 2, 3]) == [1, 2]
    assert enclosing(nested, [1]) == []
    assert enclosing(balls((24, 20, 18, 16), (24, 20, 18, 1)).labels, [1, 2]) == []
    assert enclosing(balls((17, 20, 18, 14), (33, 20, 18, 8)).labels, [1, 2]) == []


def test_context_that_holds_no_structure_is_left_out(balls):
    class OnATable(LabelMap):
        context = balls((14, 20, 18, 12), (40, 20, 18, 5)).labels > 0

    bone = balls((14, 20, 18, 4))
    outline = build_layers(OnATable(bone.labels, bone.grid), voxels=100_000).outline()
    assert 25 < outline[:, 0].max() < 32


def test_picking_sees_through_a_housing_and_undoes_exploding(balls):
    labelmap = balls((24, 20, 18, 17), (31, 20, 18, 5))
    drawn, backwards = build_layers(labelmap, DisplayOptions(explode=0.5), 100_000), np.array([0, 1, 0])
    label, point = drawn.pick(np.array([34.5, 0, 18]), backwards)
    assert label == 2
    assert np.linalg.norm(point - (31, 20, 18)) < 5
    assert drawn.pick(np.array([12, 0, 18]), backwards)[0] == 1
    assert drawn.pick(np.array([-20, 0, 18]), backwards) is None


def test_colouring_by_a_column(balls):
    labelmap = balls((10, 20, 18, 4), (24, 20, 18, 8), (40, 20, 18, 4), names={2: "big"})
    palette = DisplayOptions(colour_by="volume").palette(labelmap)
    assert [words for words, _ in palette.key] == ["0", "500", "1,000", "1,500", "2,000", "2,500"]
    places = np.rint(labelmap.table()["volume"] / 2500 * 255).astype(int)
    np.testing.assert_array_equal(palette.colours[1:], palette.ramp[places])
    assert [words for words, _ in DisplayOptions(colour_by="cut_by_border").palette(labelmap).key] == ["False"]
    assert DisplayOptions(colour_by="survival").palette(labelmap).key[0][0] == "unknown"
    with pytest.raises(VolsegError, match=r"'size'.*sphericity"):
        DisplayOptions(colour_by="size").palette(labelmap)


def test_maps_vary_over_one_structure():
    labels = np.zeros((24, 24, 50), np.uint8)
    labels[4:20, 4:20, 2:20], labels[10:14, 4:20, 20:40], labels[4:20, 4:20, 43:48] = 1, 1, 2
    labelmap = LabelMap(labels, Grid(labels.shape))

    def shown(name, *points):
        palette = DisplayOptions(colour_by=name).palette(labelmap)
        rgba, grid, _ = coloured_volume(labelmap, colour_by=name)
        misfits = [
            np.abs(palette.ramp - rgba[(*np.rint(grid.to_indices(at)).astype(int),)][:3].astype(int)) for at in points
        ]
        ends = [float(palette.key[k][0].rstrip("+")) for k in (0, -1)]
        return [np.nan if m.sum(1).min() else np.interp(m.sum(1).argmin(), (1, 255), ends) for m in misfits]

    assert shown("thickness", (10, 12, 12), (32, 12, 12)) == pytest.approx([16, 4], abs=0.6)
    assert shown("gap", (39, 12, 12), (2, 12, 12)) == pytest.approx([3, np.nan], abs=0.5, nan_ok=True)


@pytest.mark.parametrize("seed", range(5))
def test_the_body_is_what_is_connected_to_a_structure(seed):
    rng = np.random.default_rng(seed)
    context, structures = (rng.random((9, 1 + 3 * seed, 14)) < share for share in (0.3, 0.03))
    expected = ndimage.binary_propagation(structures, mask=context | structures)
    np.testing.assert_array_equal(body_of(context.T, structures.T), expected.T)
