"""A label file and its seeds are one save, and no save destroys what the viewer has not loaded."""

import contextvars
import json
import os
import shlex
import shutil
from itertools import count
from pathlib import Path

import numpy as np
import pytest

import volseg
from volseg.io.seed_files import read_seeds
from volseg.viewer.session import Session

LABELS, SEEDS = "bones.seg.nrrd", "bones.seeds.json"


@pytest.fixture
def viewer(beads):
    def open_with(seeds=None, save_to=LABELS, level=None):
        if seeds is None:
            return Session(beads, save_to=save_to)
        level = read_seeds(seeds, beads.grid).level if level is None else level
        return Session(beads.at(level=level).with_seeds(seeds), save_to=save_to)

    return open_with


def name(session, label, text, save=True):
    session.selected = (label,)
    session.rename(text)
    if save:
        session.save()
    return session


def files(folder="."):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def names(stem="bones"):
    """Those that a save holds, once it is clear that both of its files hold them."""
    seeded = {point["name"] for point in json.loads(Path(f"{stem}.seeds.json").read_text())["points"]}
    labelled = {structure.name for structure in volseg.load_labels(f"{stem}.seg.nrrd").structures}
    assert {each for each in labelled if not each.startswith("structure")} == seeded
    return seeded


def test_the_same_command_goes_on_day_after_day(viewer):
    name(viewer(), 1, "a")
    name(viewer(SEEDS), 2, "b")
    assert name(viewer(SEEDS, level=-0.1), 1, "c").saver.farewell() is None
    assert names() == {"b", "c"}
    assert set(files()) == {LABELS, SEEDS}


@pytest.mark.parametrize("extension", [".mhd", ".zarr", ".stl", ".NII.GZ"])
def test_saves_of_several_files_go_on_too(viewer, extension):
    if extension == ".zarr":
        pytest.importorskip("zarr")
    name(viewer(save_to=f"bones{extension}"), 1, "a")
    before = set(Path().iterdir())
    name(viewer(SEEDS, f"bones{extension}"), 2, "b")
    assert set(Path().iterdir()) == before
    assert '"b"' in Path(SEEDS).read_text()


def test_a_pair_that_a_script_or_the_first_release_wrote_goes_on(viewer, beads):
    (result := beads.rename(1, "a")).save(LABELS)
    result.seeds.save(SEEDS)
    name(viewer(SEEDS, level=-0.1), 2, "b")
    assert names() == {"a", "b"}


def test_labels_that_are_what_the_viewer_shows_are_replaced(viewer, beads):
    beads.save(LABELS)
    name(viewer(), 1, "a")
    assert names() == {"a"}


def test_corrections_made_in_python_go_on_from_the_save(viewer):
    result = name(viewer(), 1, "a").labelmap
    Session(result.rename(2, "b"), save_to=LABELS).save()
    assert names() == {"a", "b"}


def paint():
    stored = volseg.load_labels(LABELS)
    labels = stored.labels.copy()
    labels[0, 0, 0] = 1
    volseg.LabelMap(labels, stored.grid, names={s.label: s.name for s in stored.structures}).save(LABELS)


def edit(path, old, new):
    content = Path(path).read_bytes()
    assert old in content
    Path(path).write_bytes(content.replace(old, new))


EDITS = {
    "painted": paint,
    "renamed": lambda: edit(LABELS, b"structure 3", b"patella"),
    "damaged": lambda: Path(LABELS).write_text("mine"),
    "annotated": lambda: edit(SEEDS, b'{"name"', b'{"why": "a cyst", "name"'),
    "painted, with no seeds": lambda: (paint(), Path(SEEDS).unlink()),
    "in another format": lambda: Path(LABELS).rename("bones.nrrd"),
}


@pytest.mark.parametrize("how", EDITS)
@pytest.mark.parametrize("when", ["before opening", "before opening, with no checksum", "while open"])
def test_what_was_edited_elsewhere_is_left(viewer, how, when):
    session = name(viewer(), 1, "a")
    if "checksum" in when:
        session.labelmap.seeds.save(SEEDS)
    EDITS[how]()
    before = files()
    if when != "while open":
        session = Session(session.labelmap, save_to=LABELS)
        assert "Save will write bones-2.seg.nrrd" in session.message
    name(session, 2, "b")
    assert "not loaded" in session.message
    name(session, 3, "c")
    assert before.items() <= files().items()
    assert names("bones-2") == {"a", "b", "c"}
    assert "bones-2.seeds.json --save-to" in session.saver.farewell()


def test_a_colour_changed_elsewhere_is_left(viewer):
    name(viewer(), 1, "a")
    edit(LABELS, b"Segment0_Color:=", b"Segment0_Color:=1 0 0\nSegment0_Tags:=")
    before = files()
    name(viewer(SEEDS), 2, "b")
    assert before.items() <= files().items()


@pytest.mark.parametrize("labels_too", [True, False])
def test_seeds_that_were_not_loaded_are_left(viewer, labels_too):
    name(viewer(), 1, "a")
    if not labels_too:
        Path(LABELS).unlink()
    before = files()
    name(viewer(), 2, "b")
    name(viewer("bones-2.seeds.json"), 3, "c")
    assert before.items() <= files().items()
    assert names("bones-2") == {"b", "c"}


def test_a_saved_level_and_the_labels_of_another_scan_are_work_too(viewer, beads):
    session = viewer()
    session.set_level(0.1)
    session.save()
    volseg.segment(np.flip(beads.volume.array, 2)).seeds.save("other.seeds.json")
    volseg.LabelMap(np.flip(beads.labels, 2).copy(), beads.grid).save("other.seg.nrrd")
    before = files()
    viewer().save()
    viewer(save_to="other.seg.nrrd").save()
    assert before.items() <= files().items()


def test_two_viewers_keep_both_their_saves(viewer):
    name(viewer(), 1, "a")
    first, second = name(viewer(SEEDS), 2, "b", save=False), name(viewer(SEEDS), 3, "c", save=False)
    assert first.saver.unsaved != second.saver.unsaved
    for session in (first, second, first):
        session.save()
    assert (names(), names("bones-2")) == ({"a", "b"}, {"a", "c"})


def test_a_save_that_lands_while_ours_is_drafted_is_left(viewer, monkeypatch):
    first, second = name(viewer(), 1, "a", save=False), name(viewer(), 2, "b", save=False)
    save = second.labelmap.save
    monkeypatch.setattr(second.labelmap, "save", lambda path: (save(path), contextvars.Context().run(first.save)))
    second.save()
    assert (names(), names("bones-2")) == ({"a"}, {"b"})


def test_default_names_stay_a_pair(viewer, replayed):
    Path("volseg.seeds.json").write_text("mine")
    name(viewer(save_to=None), 1, "a")
    name(viewer("volseg-2.seeds.json", None), 2, "b")
    name(viewer("volseg-2.seeds.json", "volseg-2.seg.nrrd"), 3, "c")
    assert set(files()) == {"volseg.seeds.json", "volseg-2.seeds.json", "volseg-2.seg.nrrd"}
    assert [structure.name for structure in replayed("volseg-2").structures] == ["a", "b", "c"]


def test_the_default_pair_of_the_first_release_goes_on(viewer, beads, replayed):
    (result := beads.rename(1, "a")).save("volseg.labels.nii.gz")
    result.seeds.save("volseg.seeds.json")
    name(viewer("volseg.seeds.json", "volseg.labels.nii.gz"), 2, "b")
    assert set(files()) == {"volseg.seeds.json", "volseg.labels.nii.gz"}
    assert replayed(extension=".labels.nii.gz").structures[1].name == "b"


def test_unsaved_corrections_go_on_into_their_save(viewer):
    crashed = name(name(viewer(), 1, "a"), 1, "b", save=False)
    _, seeds, _, save_to = shlex.split(crashed.saver.farewell().partition("go on with")[2])
    session = name(viewer(seeds, save_to), 2, "c", save=False)
    session.undo()
    assert Path(seeds).exists()
    session.save()
    assert names() == {"b"}
    assert set(files()) == {LABELS, SEEDS}


def test_unsaved_corrections_that_were_not_loaded_are_left(viewer):
    name(viewer(), 1, "a", save=False)
    before = files()
    name(viewer(), 2, "b")
    assert before.items() <= files().items()


def test_links_and_permissions_stay(viewer):
    name(viewer(), 1, "a")
    Path(LABELS).rename("real.seg.nrrd").chmod(0o640)
    Path(LABELS).symlink_to("real.seg.nrrd")
    name(viewer(SEEDS), 2, "b")
    assert names() == {"a", "b"}
    assert Path(LABELS).is_symlink() and Path(LABELS).stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()], ids=repr)
@pytest.mark.parametrize("saved_before", [True, False])
def test_a_fault_at_any_step_changes_nothing_and_a_kill_leaves_no_wrong_labels(
    viewer, monkeypatch, tmp_path_factory, fault, saved_before
):
    session = name(name(viewer(), 1, "a", saved_before), 2, "b", save=False)
    before, rename, moments = files(), os.replace, []

    def failing(source, target):
        moments.append(shutil.copytree(".", tmp_path_factory.mktemp("killed"), dirs_exist_ok=True))
        if next(calls) == step:
            raise fault
        rename(source, target)

    monkeypatch.setattr(os, "replace", failing)
    for step in count():  # noqa: B007 (read by `failing`)
        calls = count()
        try:
            session.save()
            break
        except (volseg.VolsegError, KeyboardInterrupt) as error:
            assert ".volseg-" not in str(error)
            assert files() == before
    assert step >= 2
    assert names() == {"a", "b"}
    assert set(files()) == {LABELS, SEEDS}
    for folder in moments:
        assert (folder / "bones.unsaved.seeds.json").exists()
        assert not (folder / LABELS).exists() or names(folder / "bones")


@pytest.mark.parametrize("seeds_went_in", [True, False])
def test_a_save_that_was_killed_is_finished_next_time(viewer, seeds_went_in):
    session = name(name(viewer(), 1, "a"), 1, "b", save=False)
    Path(LABELS).unlink()
    if seeds_went_in:
        session.labelmap.seeds.save(SEEDS)
    viewer(session.saver.unsaved).save()
    assert names() == {"b"}
