import numpy as np
import pytest
from PIL import Image

import volseg

SHOW = """
view = CreateRenderView(ViewSize=[240, 200], OrientationAxesVisibility=0)
view.UseColorPaletteForBackground, view.Background = 0, [0, 0, 0]
Show(parts, view)
"""


@pytest.fixture
def photograph(paraview, tmp_path):
    def take():
        paraview("view = GetRenderViews()[0]; ResetCamera(view); SaveScreenshot(path, view)", path=tmp_path / "v.png")
        return np.asarray(Image.open(tmp_path / "v.png"))

    return take


@pytest.fixture
def seen(photograph, balls, painted):
    """The labels whose colours are in the view."""
    colours = volseg.segment(balls).colours

    def look():
        pixels = photograph()
        return [label for label in range(1, len(colours)) if painted(pixels, colours[label], 8).sum() > 100]

    return look


def test_showing_the_filter_shows_each_structure_in_its_colour(paraview, seen):
    paraview(SHOW)
    assert seen() == [1, 2, 3, 4]
    paraview("parts.Hide = '2-3'")
    assert seen() == [1, 4]


def test_the_picture_appears_once_a_fault_is_mended(paraview, seen):
    paraview("parts.Hide = 'nothing'" + SHOW)
    assert seen() == [] and "no structure 'nothing'" in paraview.messages()
    paraview("parts.Hide = ''")
    assert seen() == [1, 2, 3, 4]


def test_a_threshold_takes_the_pictures_place_and_colours(paraview, seen):
    paraview(SHOW + "kept = Show(Threshold(parts, Scalars=['POINTS', 'labels'], LowerThreshold=3, UpperThreshold=9))")
    assert seen() == [3, 4]
    assert not paraview("kept.SetScalarBarVisibility(view, True); result = kept.IsScalarBarVisible(view.SMProxy)")
    assert paraview("ColorBy(kept, ('POINTS', 'labels')); result = kept.MapScalars")
    assert paraview("kept.SetScalarBarVisibility(view, True); result = kept.IsScalarBarVisible(view.SMProxy)")


def test_a_slice_shows_the_structures_on_a_faint_background(paraview, seen, photograph, balls):
    grid = volseg.load(balls).grid
    paraview(
        SHOW + "cut = Slice(parts); cut.SliceType.Origin, cut.SliceType.Normal = origin, normal; Show(cut)",
        origin=grid.to_points((20, 0, 0)).tolist(),
        normal=grid.direction[2::3],
    )
    paraview("view.Background = [1, 1, 1]")
    assert seen() == [1, 2, 3, 4] and (photograph().min(axis=-1) > 215).mean() > 0.8


def test_a_translucent_housing_looks_the_same_at_any_voxel_size(paraview, photograph):
    paraview("scan.FileName, scan.Spacing = 'sample:engine', [1, 1, 1]" + SHOW)
    millimetres = photograph()
    paraview("scan.Spacing = [1 / 128] * 3")
    assert millimetres.mean() > 5 and np.abs(photograph() - millimetres.astype(int)).mean() < 1


def test_a_state_file_loads_again_with_the_users_changes(paraview, photograph, tmp_path):
    paraview("parts.Structures = 3" + SHOW + "GetRepresentation(OutputPort(parts, 2), view).Ambient = 0.5")
    before, labels = photograph(), paraview("result = labels_of(parts)")
    paraview(
        "SaveState(path); clear(); LoadState(path); GetRenderViews()[0].ViewSize = [240, 200]", path=tmp_path / "s.pvsm"
    )
    assert paraview("result = labels_of(FindSource('Volseg1'))") == labels
    assert before.mean() > 5 and np.abs(photograph() - before.astype(int)).mean() < 1
