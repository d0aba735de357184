import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from volseg import Grid, LabelMap, Seed, Seeds, VolsegError, segment
from volseg.core.seeds import tidy_name
from volseg.io import seed_files
from volseg.io.seed_files import read_seeds

GRID = Grid((6, 7, 8), (0.5, 1, 2), (10, 20, 30), (0, 1, 0, -1, 0, 0, 0, 0, 1))
EXPECTED = Seeds((Seed("fémur, left", (1.5, -2.0, 3.0)), Seed("background", (4.0, 5.0, 6.0))))
OURS = {"version": 1, "points": [{"name": name, "at": list(at)} for name, at in EXPECTED.points]}
FCSV = """# Markups fiducial file version = 5.6
# CoordinateSystem = RAS
# columns = id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID
1,-1.5,2,3,0,0,0,1,1,1,0,"fémur, left",,,2,0
2,0,0,0,0,0,0,1,1,1,0,never placed,,,0,0
3,-4,-5,6,0,0,0,1,1,1,0,Background ,,
"""


def markups(scale=(1, 1, 1), **fields):
    points = [{"label": name, "position": np.multiply(at, scale).tolist()} for name, at in EXPECTED.points]
    points.append({"label": "never placed", "position": "", "positionStatus": "undefined"})
    return {"markups": [{"type": "Fiducial", "controlPoints": points, **fields}]}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("seeds")

    def read(content, name="seeds.json"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return read_seeds(folder / name, GRID)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_our_json_as_editors_save_it(read, encoding):
    text = json.dumps(OURS, ensure_ascii=False, indent=2).replace("\n", "\r\n").replace("é", "e\u0301")
    assert read(text.encode(encoding), "SEEDS.JSON") == EXPECTED


@pytest.mark.parametrize(
    "document",
    [
        markups(),
        markups((-1, -1, 1), coordinateSystem="RAS"),
        markups(1000, coordinateUnits="um"),
        markups(coordinateUnits=["mm", "UCUM", "millimeter"]),
    ],
)
def test_slicer_markups(read, document):
    assert read(document, "F.mrk.json") == EXPECTED


@pytest.mark.parametrize(("system", "sign"), [("RAS", 1), ("0", 1), ("LPS", -1), ("1", -1)])
def test_slicer_fcsv(read, system, sign):
    seeds = read(FCSV.replace("RAS", system).replace("\n", "\r\n").encode("utf-8-sig"), "F.fcsv")
    assert seeds.points == tuple((name, (sign * x, sign * y, z)) for name, (x, y, z) in EXPECTED.points)


def test_strokes_cropped_as_slicer_saves_them_keep_their_place_and_names(tmp_path):
    strokes = np.zeros(GRID.shape, np.uint8)
    strokes[2, 3, 4:6], strokes[4, 4, 4] = 1, 5
    box = np.s_[2:5, 3:5, 4:7]
    LabelMap(strokes[box], GRID.crop(box), names={1: "femur"}).save(tmp_path / "strokes.seg.nrrd")
    seeds = read_seeds(tmp_path / "strokes.seg.nrrd", GRID)
    assert [seed.name for seed in seeds.points] == ["femur", "femur", "seed 5"]
    assert seeds.voxels(GRID).tolist() == np.argwhere(strokes).tolist()


def test_strokes_with_no_geometry_lie_on_the_scan(tmp_path):
    strokes = np.zeros(GRID.shape, np.uint8)
    strokes[1, 2, 3] = 2
    np.save(tmp_path / "strokes.npy", strokes)
    assert read_seeds(tmp_path / "strokes.npy", GRID).voxels(GRID).tolist() == [[1, 2, 3]]
    with pytest.raises(VolsegError, match="does not match the scan: size"):
        read_seeds(tmp_path / "strokes.npy", Grid((9, 9, 9)))


@pytest.mark.parametrize("orientation", ["RAI", "PLS", "ALS"])
def test_strokes_stored_in_another_orientation(tmp_path, orientation):
    strokes = np.zeros(GRID.shape, np.uint8)
    strokes[1, 2, 3] = 2
    sitk.WriteImage(sitk.DICOMOrient(GRID.to_sitk(strokes), orientation), tmp_path / "strokes.nii.gz")
    assert read_seeds(tmp_path / "strokes.nii.gz", GRID).voxels(GRID).tolist() == [[1, 2, 3]]


def test_limits(tmp_path, read, monkeypatch):
    monkeypatch.setattr(seed_files, "MOST_PAINTED_VOXELS", 100)
    monkeypatch.setattr(seed_files, "MOST_BYTES", 10)
    sitk.WriteImage(GRID.to_sitk(np.ones(GRID.shape, np.uint8)), tmp_path / "all.nii")
    with pytest.raises(VolsegError, match="336 voxels are painted"):
        read_seeds(tmp_path / "all.nii", GRID)
    with pytest.raises(VolsegError, match="larger than"):
        read(OURS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not valid JSON at line 1"),
        (b"[" * 100_000, "decoding a JSON array"),
        ('{"points": [{"name": "é"}]}'.encode("cp1252"), "UTF-8"),
        (b'{"points": [{"name": "a", "at": [1, 2, 3], "at": [4, 5, 6]}]}', "'at' stands twice"),
        ([], 'expected "points"'),
        ({"version": 3, "points": []}, '"version" must be 1 or 2'),
        ({"level": "fine", "points": []}, '"level" must be a number'),
        ({"points": [{"at": [1, 2, 3]}]}, "point 1 needs a name"),
        *[
            ({"points": [OURS["points"][0], {"name": "tibia", "at": at}]}, r"point 2 \('tibia'\) needs a place")
            for at in ([1, 2], [1, 2, "3"], [1, 2, True], [1, 2, float("nan")], [1, 2, 10**400], "123", None)
        ],
        (markups(coordinateSystem="IJK"), "LPS or RAS"),
        (markups(type="ROI"), "point list"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_json_is_named(read, content, cause):
    with pytest.raises(VolsegError, match=rf"seeds\.json: .*{cause}"):
        read(content)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("# CoordinateSystem = RAS", "", "could lie in either"),
        ("RAS", "2", "LPS or RAS"),
        ("-1.5", "x", "line 4"),
        ("Background ", "femur, left", "line 6 has 15 cells"),
        ('"fémur, left"', "fémur, left", "line 4 has 17 cells"),
        ("-4,-5", "-4,5,-5,5", "decimal point"),
        ("3,-4", "# CoordinateSystem = LPS\n3,-4", "line 6 contradicts"),
    ],
)
def test_bad_fcsv_is_named(read, old, new, cause):
    with pytest.raises(VolsegError, match=cause):
        read(FCSV.replace(old, new).encode(), "F.fcsv")


def test_keys_and_values_in_another_letter_case(read):
    document = markups((-1, -1, 1), coordinatesystem="ras ", CoordinateUnits="MM", type="fiducial")
    document["markups"][0]["controlPoints"][0]["positionStatus"] = "Defined"
    assert read(json.dumps(document).replace("controlPoints", "controlpoints").encode()) == EXPECTED
    assert read({"Level": 2, **OURS}).level == 2


def test_what_is_left_out_is_named(read):
    for seeds in (read(markups()), read(FCSV.encode(), "F.fcsv")):
        assert seeds.notes == ("Points that the seeds file marks as not placed are left out: 'never placed'.",)
    assert read({"markups": [{"points": OURS["points"]}]}).notes == ("The seeds file holds no points.",)
    assert read(OURS).notes == ()
    with pytest.raises(VolsegError, match="positionStatus of point 1 must be"):
        read({"markups": [{"controlPoints": [{"label": "a", "position": [1, 2, 3], "positionStatus": True}]}]})
    with pytest.raises(VolsegError, match="both"):
        read(OURS | markups())


def test_the_notes_reach_the_result(three_beads, tmp_path):
    (tmp_path / "none.json").write_text('{"points": []}')
    assert "The seeds file holds no points." in segment(three_beads, seeds=tmp_path / "none.json").notes


def test_fcsv_as_a_spreadsheet_saves_it(read):
    rows = list(csv.reader(FCSV.splitlines()))
    csv.writer(text := io.StringIO()).writerows(row + [""] * (16 - len(row)) for row in rows)
    assert read(text.getvalue().encode(), "F.fcsv") == EXPECTED


def test_fcsv_with_a_comma_after_each_row_or_whole_numbers_with_a_point(read):
    for text in (FCSV.replace(",\n", ",,\n").replace("0\n", "0,\n"), FCSV.replace(",2,0\n", ",2.0,0.0\n")):
        assert read(text.encode(), "F.fcsv") == EXPECTED


def test_only_a_newline_ends_a_row(read):
    assert read(FCSV.replace("Background ", "a\u2028b\x0cc").encode(), "F.fcsv").points[1].name == "a b c"


def test_strokes_of_the_scans_size_that_lie_elsewhere(tmp_path):
    strokes = np.zeros(GRID.shape, np.uint8)
    strokes[1, 2, 3] = 2
    shifted = replace(GRID, origin=tuple(GRID.to_points([1, 1, 1])))
    sitk.WriteImage(shifted.to_sitk(strokes), tmp_path / "strokes.nrrd")
    assert read_seeds(tmp_path / "strokes.nrrd", GRID).voxels(GRID).tolist() == [[2, 3, 4]]


@pytest.mark.parametrize(
    "spelling",
    [
        *(f"left{space}fémur-1" for space in ("\xa0", "\u202f", "\u2009", "\u3000", "\t", "  ", " \u200b ")),
        *(f"{mark}le{mark}ft fé{mark}mur-1{mark}" for mark in "\u200b\u200c\u200d\u200e\u202c\u2060\ufeff\xad\ufe0f"),
        "left fe\u200b\u0301mur\u20111",
    ],
    ids=ascii,
)
def test_names_that_look_alike_are_one(read, spelling):
    seeds = read({"points": [{"name": name, "at": [1, 2, 3]} for name in ("left fémur-1", spelling)]})
    assert [seed.name for seed in seeds.points] == ["left fémur-1"] * 2
    assert "look alike" in seeds.notes[0]


@pytest.mark.parametrize("name", ["استخوان\u200cبندی", "\U0001f469\u200d\u2695\ufe0f", "mm²", "Femur"], ids=ascii)
def test_what_shows_in_a_name_stays(name):
    assert tidy_name(name) == name


@given(st.text(st.sampled_from("ae\u0301س \xa0\u200b\u200c\u200d\ufe0f\n")))
def test_a_tidy_name_stays_as_it_is(name):
    assert tidy_name(tidy_name(name)) == tidy_name(name)


def test_a_file_of_the_first_release_opens_whole(read):
    text = """{"version": 1, "level": -0.5, "scan": {"size": [8, 7, 6], "spacing": [0.5, 1.0, 2.0]}, "points": [
  {"name": "左 \\"b\\"", "at": [1.5, -2.0, 3.0]},
  {"name": "\u200b", "at": [4.0, 5.0, 6.0]}
]}
"""
    seeds = read(text.encode())
    assert seeds == Seeds((Seed('左 "b"', (1.5, -2, 3)), Seed("\\u200b", (4, 5, 6))), -0.5)
    assert (seeds.grid.shape, seeds.grid.spacing) == (GRID.shape, GRID.spacing)


def test_a_missing_file(tmp_path):
    with pytest.raises(VolsegError, match=r"gone\.json: "):
        read_seeds(tmp_path / "gone.json", GRID)


@given(
    st.lists(st.tuples(st.sampled_from(["a", '左 "b"\\']), st.tuples(*[st.floats(-1e6, 1e6)] * 3))), st.floats(-9, 9)
)
def test_save_then_read_is_the_identity(tmp_path_factory, points, level):
    seeds = Seeds(tuple(Seed(*point) for point in points), level)
    seeds.save(path := tmp_path_factory.mktemp("saved") / "seeds.json")
    assert read_seeds(path, GRID) == seeds


def assert_seeds_or_one_line(read, content, name):
    try:
        seeds = read(content, name)
    except VolsegError as error:
        assert name in str(error) and "\n" not in str(error)
    else:
        assert all(seed.name and np.isfinite(seed.at).all() for seed in seeds.points)


@settings(max_examples=300)
@given(
    st.sampled_from([(FCSV, "F.fcsv"), (json.dumps(OURS), "s.json"), (json.dumps(markups()), "F.mrk.json")]),
    st.lists(st.tuples(st.integers(0, 300), st.integers(0, 9), st.binary(max_size=3) | st.just(b'",\n')), max_size=3),
)
def test_fuzzed_bytes(read, sample, edits):
    content = bytearray(sample[0].encode())
    for start, length, replacement in edits:
        content[start : start + length] = replacement
    assert_seeds_or_one_line(read, bytes(content), sample[1])


ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=1), inner, max_size=2),
    max_leaves=5,
)


@settings(max_examples=300)
@given(st.sampled_from([OURS, markups(coordinateSystem="RAS", coordinateUnits="mm")]), ANY_JSON, st.data())
def test_fuzzed_values(read, document, value, data):
    def replace_somewhere(node):
        if not isinstance(node, dict | list) or data.draw(st.integers(0, 4)) == 4:
            return value
        key, copy = data.draw(st.sampled_from(list(node if isinstance(node, dict) else range(len(node))))), node.copy()
        copy[key] = replace_somewhere(node[key])
        return copy

    assert_seeds_or_one_line(read, replace_somewhere(document), "s.json")
