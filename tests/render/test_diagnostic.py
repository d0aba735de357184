import numpy as np
from PIL import Image

import volseg
from volseg.render.diagnostic import diagnostic_figure


def test_the_figure_marks_the_materials_the_surviving_range_and_the_result(three_beads):
    result = volseg.segment(three_beads)
    materials, levels = diagnostic_figure(result).axes[:2]
    np.testing.assert_allclose([line.get_xdata()[0] for line in materials.lines], (40, 200), atol=6)
    curve, mark = levels.lines
    assert {*map(tuple, curve.get_xydata())} == {(0, 3), *zip(*result.counts(), strict=True)}
    assert mark.get_xydata().tolist() == [[0, 3]]
    [band] = levels.patches
    assert band.get_x() <= 0 <= band.get_x() + band.get_width()


def test_a_blank_scan_has_a_figure_too(tmp_path):
    blank = volseg.segment(np.zeros((8, 8, 8), np.uint8))
    with Image.open(blank.plot(tmp_path / "why.png", kind="diagnostic", size=(600, 300))) as image:
        assert image.size == (600, 300)
