import numpy as np
import pytest

import volseg
from volseg import Seeds


def test_the_outputs_are_the_command_lines_labels_and_the_table(paraview, balls, command_line):
    expected = volseg.segment(balls)
    np.testing.assert_array_equal(paraview("result = labels_of(parts)"), command_line(balls).ravel())
    names, voxels, centres, columns = paraview("""
        parts.Measures = 'all'
        table = output(parts, 1)
        numbers = [vtk_to_numpy(table.GetColumnByName(name)) for name in ("voxels", "centroid_x")]
        columns = [table.GetColumnName(k) for k in range(table.GetNumberOfColumns())]
        result = [table.GetColumnByName("name").GetValue(k) for k in range(4)], *numbers, columns
    """)
    assert list(zip(names, voxels, strict=True)) == [(s.name, s.voxels) for s in expected.structures]
    assert columns == list(expected.table())
    np.testing.assert_allclose(centres, expected.table()["centroid_x"])
    assert "Structures: 4" in paraview("result = summary_of(parts)")

    centre = paraview("""
        second = Threshold(Input=parts, Scalars=["POINTS", "labels"], LowerThreshold=2, UpperThreshold=2)
        result = vtk_to_numpy(output(second).GetPoints().GetData()).mean(axis=0, dtype=float)
    """)
    np.testing.assert_allclose(centre, [expected.table()[f"centroid_{axis}"][1] for axis in "xyz"], atol=2e-3)


def test_only_a_new_scan_or_material_separates_again(paraview, balls, command_line, tmp_path):
    seeds = tmp_path / "$(seeds); 'a'.json"
    Seeds(volseg.segment(balls).merge(1, 4, name="both").seeds.points, level=0.5).save(seeds)
    quick = {"Labelling", "Measuring", "Drawing"}
    whole = quick | {"Separating", "Finding materials", "Climbing", "Weighing contacts"}  # each measure has more
    assert whole <= set(paraview("result = stages_of(parts)"))
    child = paraview("result = child_of(parts)")
    for change, options, stages in [
        ("parts.Level = 4", ["--level", 4], quick),
        ("parts.Structures = 2", ["--structures", 2], quick),
        ("parts.Structures, parts.Level, parts.Seeds = 0, 0, seeds", ["--seeds", seeds], quick),
        ("parts.Seeds = ''", [], quick),
        ("parts.Explode = 0.5", [], quick - {"Labelling"}),
        ("parts.Material = 'dark'", ["--material", "dark"], whole),
        ("parts.Material, scan.Spacing = '', [1, 1, 3]", ["--spacing", "1,1,3"], whole),
    ]:
        assert set(paraview(f"{change}; result = stages_of(parts)", seeds=seeds)) & whole == stages, change
        np.testing.assert_array_equal(paraview("result = labels_of(parts)"), command_line(balls, *options).ravel())
    assert paraview("result = child_of(parts)") == child


def test_only_the_measures_that_are_asked_for_are_made(paraview, balls):
    columns = "table = output(parts, 1); result = [table.GetColumnName(k) for k in range(table.GetNumberOfColumns())]"
    quick = paraview(columns)
    assert {"name", "volume", "centroid_x"} <= set(quick) and "voids" not in quick
    assert set(paraview("parts.Measures = 'voids, length';" + columns)) == {*quick, "voids", "length"}
    paraview("parts.Measures = 'girth'; parts.UpdatePipeline()")
    assert "there is no measure 'girth'" in paraview.messages()


def test_a_map_and_the_specimen_are_those_of_the_library(paraview, balls):
    thickness, porosity, count = paraview("""
        parts.Map, parts.Specimen = 'thickness', 1
        fields = output(parts, 1).GetFieldData()
        arrays = output(parts).GetPointData().GetArray('thickness'), *map(fields.GetArray, ('porosity', 'count'))
        result = list(map(vtk_to_numpy, arrays))
    """)
    expected = volseg.segment(balls)
    np.testing.assert_array_equal(thickness, expected.map("thickness").ravel())
    np.testing.assert_array_equal([*porosity, *count], [expected.summary()["porosity"], 4])
    assert "thickness (mm)" in " ".join((summary := paraview("result = summary_of(parts)")).split())
    assert "count: 4" in summary


def test_a_knee_has_its_kind_and_its_names(paraview):
    summary = paraview("scan.FileName = 'sample:knee'; parts.Show = 'femur, patella'; result = summary_of(parts)")
    assert "Kind: ct" in summary and "3: patella" in summary
    assert paraview("result = output(parts).GetFieldData().GetAbstractArray('structure_names').GetValue(1)") == "tibia"
    assert "Kind: materials" in paraview("parts.Show, parts.Kind = '', 'materials'; result = summary_of(parts)")


def test_cell_data_with_an_offset_gives_cell_labels_in_the_same_place(paraview, balls, tmp_path):
    cells = volseg.load(balls).to_pyvista().points_to_cells()
    cells.offset = (3, -4, 5)
    cells.point_data["other"] = np.zeros(cells.n_points)
    cells.save(tmp_path / "cells.vti")
    labels, centres = paraview(
        """
        cells = Volseg(Input=OpenDataFile(path), Array=["CELLS", "intensity"])
        arrays = output(cells).GetCellData().GetScalars(), output(cells, 1).GetColumnByName("centroid_y")
        result = list(map(vtk_to_numpy, arrays))
        """,
        path=tmp_path / "cells.vti",
    )
    expected = cells.volseg.segment("intensity")
    np.testing.assert_array_equal(labels, expected["labels"])
    np.testing.assert_allclose(centres, expected.volseg.table()["centroid_y"], atol=1e-4)


def test_asking_for_a_part_of_the_labels_separates_the_whole_scan(paraview, balls):
    labels = paraview("result = labels_of(ExtractSubset(Input=parts, VOI=[0, 67, 0, 55, 20, 20]))")
    np.testing.assert_array_equal(labels, volseg.segment(balls).labels[20].ravel())


def test_a_fault_is_one_line_and_leaves_no_old_labels(paraview):
    paraview("parts.UpdatePipeline(); parts.Material = 'cheese'")
    assert not paraview(
        "result = output(parts).GetPointData().HasArray('labels') or output(parts, 1).GetNumberOfRows()"
    )
    (line,) = paraview.messages().strip().splitlines()
    assert "Volseg: there is no material 'cheese'" in line
    assert max(paraview("parts.Material = ''; result = labels_of(parts)")) == 4


def test_a_child_that_dies_is_reported_and_replaced(paraview):
    paraview("""
        def kill(algorithm, _):
            if algorithm.GetProgressText() == "Volseg: Separating":
                algorithm.RemoveObserver(tag)
                algorithm.child._process.kill()
        tag = parts.GetClientSideObject().AddObserver("ProgressEvent", kill)
        parts.UpdatePipeline()
    """)
    assert "its process ended" in paraview.messages()
    assert max(paraview("parts.Level = 0.1; result = labels_of(parts)")) == 4


def test_the_child_ends_with_its_filter(paraview):
    assert paraview("""
        import gc
        parts.UpdatePipeline()
        process = parts.GetClientSideObject().child._process
        Delete(parts)
        del parts
        gc.collect()
        result = process.poll() is not None
    """)


def read(paraview, path, **properties):
    return paraview(
        """
        image = output(VolsegReader(FileName=path, **properties))
        array = vtk_to_numpy(image.GetPointData().GetScalars())
        result = array.sum(dtype=float), array.size, image.GetPoint(0), image.GetPoint(array.size - 1)
        """,
        path=path,
        properties=properties,
    )


def assert_same(found, volume):
    assert found[:2] == [pytest.approx(volume.array.sum(dtype=float)), volume.array.size]
    np.testing.assert_allclose(found[2:], volume.grid.to_points([(0, 0, 0), np.subtract(volume.grid.shape, 1)]))


def test_the_reader_gives_the_loaders_voxels_and_geometry(paraview, balls, tmp_path):
    assert_same(read(paraview, balls), volseg.load(balls))
    raw = tmp_path / "balls.raw"
    volseg.load(balls).array.astype(">i2").tofile(raw)
    found = read(paraview, raw, Shape=[68, 56, 40], Dtype=">i2", Spacing=[1, 2, 3])
    assert_same(found, volseg.load(raw, shape=(68, 56, 40), dtype=">i2", spacing=(1, 2, 3)))


def test_the_reader_opens_tilted_dicom_and_says_what_it_did(paraview, real_data):
    folder = real_data / "dicom" / "head_tilted_uneven"
    assert_same(read(paraview, folder), volseg.load(folder))
    assert "tilted" in paraview("result = summary_of(GetActiveSource())")


def test_the_reader_names_its_own_properties_when_it_fails(paraview, tmp_path):
    (tmp_path / "part.raw").write_bytes(bytes(1000))
    paraview("scan.FileName = path; parts.UpdatePipeline()", path=tmp_path / "part.raw")
    messages = paraview.messages()
    assert messages.count("part.raw") == 1 and "Shape" in messages and "--" not in messages
    assert "Traceback" not in messages and "ERR" not in messages
