import json

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

from volseg import Grid, LabelMap, Seed, Seeds, VolsegError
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
        ({"version": 2, "points": []}, '"version" must be 1'),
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
    [("# CoordinateSystem = RAS", "", "could lie in either"), ("RAS", "2", "LPS or RAS"), ("-1.5", "x", "line 4")],
)
def test_bad_fcsv_is_named(read, old, new, cause):
    with pytest.raises(VolsegError, match=cause):
        read(FCSV.replace(old, new).encode(), "F.fcsv")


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
