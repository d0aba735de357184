"""Corrections and choices, with no screen."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import volseg
from volseg.render.display_options import DisplayOptions
from volseg.viewer.session import Session

MIDDLES = {1: np.array((16, 20, 20)), 2: np.array((39, 20, 20)), 3: np.array((58, 20, 20))}


def click(session, point, adding=False):
    label = int(session.labelmap.labels[tuple(point[::-1])])
    session.attempt(lambda: session.click(label, point.astype(float), adding))


def merge_by_clicks(session, *beads):
    session.selected = ()
    session.merge()
    for bead in beads:
        click(session, MIDDLES[bead])


def test_clicks_select_add_and_clear(beads):
    session = Session(beads)
    for bead, adding, selected in [(2, False, (2,)), (1, True, (2, 1)), (2, True, (1,)), (3, False, (3,))]:
        click(session, MIDDLES[bead], adding)
        assert session.selected == selected
    click(session, np.zeros(3, int))
    assert session.selected == ()


def test_merge_split_undo_and_redo(beads):
    session = Session(beads)
    merge_by_clicks(session, 2, 2, 3)  # a second click on the same bead is turned down
    assert len(session.labelmap) == 2
    session.use("split")
    for bead in (2, 1, 3):  # and so is one in another structure
        click(session, MIDDLES[bead])
    np.testing.assert_array_equal(session.labelmap.labels, beads.labels)
    session.undo()
    session.undo()
    assert session.labelmap is beads
    assert not list(Path().iterdir())
    session.redo()
    assert len(session.labelmap) == 2


def test_what_is_hidden_or_faded_stays_so_when_the_numbers_change(beads):
    session = Session(beads, DisplayOptions(hide=3, translucent=1))
    merge_by_clicks(session, 1, 2)
    assert (session.hidden, session.display.translucent, session.selected) == ({2}, {1}, (1,))
    session.undo()
    assert session.hidden == {3}


def test_structures_keep_their_colours_through_corrections(beads):
    def colours():
        return [tuple(session.labelmap.colours[session.labelmap.labels[tuple(at[::-1])]]) for at in MIDDLES.values()]

    session = Session(beads)
    first, second, third = colours()
    merge_by_clicks(session, 1, 2)
    assert colours() == [first, first, third]
    session.use("split")
    click(session, MIDDLES[2])
    click(session, MIDDLES[1])
    assert colours() == [first, second, third]  # the first choice that is free again
    click(session, MIDDLES[1])
    session.remove()
    assert colours()[1:] == [second, third]


def test_one_undo_takes_back_a_whole_slide(beads):
    session = Session(beads)
    for level in (-0.5, -1, beads.level_range[1]):
        session.set_level(level)
        session.settle()
    assert len(session.labelmap) < 3
    assert session.saver.unsaved
    session.undo()
    assert not session.saver.unsaved
    assert session.labelmap is beads


def test_a_refused_correction_changes_nothing_and_says_why(beads):
    session = Session(beads.rename(1, "big"))
    click(session, MIDDLES[2])
    session.use("rename")
    session.attempt(lambda: session.rename("big"))
    assert "is called 'big'" in session.message
    assert not session.past


def test_unsaved_corrections_are_on_disk_at_once_and_saving_replaces_nothing(beads, three_beads):
    for name in ("volseg.labels.nii.gz", "volseg.seeds.json"):
        Path(name).write_text("mine")
    session = Session(beads)
    merge_by_clicks(session, 1, 2)
    assert "volseg.unsaved.seeds.json" in session.saver.farewell()
    assert len(volseg.segment(three_beads, seeds="volseg.unsaved.seeds.json")) == 2
    session.save()
    session.save()
    assert session.saver.farewell() is None
    assert len(list(Path().iterdir())) == 4
    assert Path("volseg.labels.nii.gz").read_text() == Path("volseg.seeds.json").read_text() == "mine"


def test_corrections_are_kept_elsewhere_if_the_folder_cannot_be_written(beads, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Path("gone").mkdir()
    session = Session(beads, save_to="gone/labels.nrrd")
    Path("gone").rmdir()
    merge_by_clicks(session, 1, 2)
    session.attempt(session.save)
    assert "Cannot write" in session.message
    assert session.saver.unsaved.is_file()


def test_saving_never_replaces_the_scan(beads, three_beads):
    with pytest.raises(volseg.VolsegError, match="input"):
        Session(beads, save_to=three_beads)


ACTIONS = st.tuples(st.sampled_from(["merge", "split", "remove", "rename", "level", "undo"]), st.integers(0, 10**6))


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.lists(ACTIONS, min_size=2, max_size=6))
def test_whatever_was_done_the_seeds_give_the_saved_labels(beads, replayed, actions):
    for old in Path().iterdir():
        old.unlink()
    session, inside = Session(beads), np.argwhere(beads.labels)[:, ::-1]
    for action, seed in actions:
        random = np.random.default_rng(seed)
        a, b = random.choice(inside, 2)
        session.use(action if action in ("merge", "split") else None)
        click(session, a)
        if action in ("merge", "split"):
            click(session, b if action == "merge" else inside[np.argsort(np.abs(inside - a).sum(axis=1))[300]])
        elif action == "level":
            session.set_level(round(random.uniform(*beads.level_range), 1))
            session.settle()
        elif action == "undo" and session.past:
            session.undo()
        elif action == "remove" and session.selected:
            session.remove()
        elif action == "rename" and session.selected:
            session.use("rename")
            session.attempt(lambda: session.rename(f"name {seed}"))  # noqa: B023
    session.save()
    replayed()
