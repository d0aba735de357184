"""Corrections and choices, with no screen."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import volseg
from volseg.render.display_options import DisplayOptions
from volseg.viewer.session import Session

MIDDLES = {1: (16, 20, 20), 2: (39, 20, 20), 3: (58, 20, 20)}


def label_at(session, point):
    return int(session.labelmap.labels[tuple(point[::-1])])


def select(session, *beads):
    session.selected = tuple(label_at(session, MIDDLES[bead]) for bead in beads)
    return session


def test_clicks_select_add_and_clear(beads):
    session = Session(beads)
    for label, adding, selected in [(2, False, (2,)), (1, True, (2, 1)), (2, True, (1,)), (0, False, ())]:
        session.click(label, adding)
        assert session.selected == selected


def test_merge_split_undo_and_redo(beads):
    session = Session(beads)
    select(session, 2, 3).merge()
    session.merge()  # the second click of a double click
    assert (len(session.labelmap), len(session.past), session.message) == (2, 1, "Merged 2 structures.")
    session.split(MIDDLES[2], MIDDLES[3])
    session.accept()
    np.testing.assert_array_equal(session.labelmap.labels, beads.labels)
    session.undo()
    session.undo()
    assert session.labelmap is beads
    assert not list(Path().iterdir())
    session.redo()
    assert len(session.labelmap) == 2


def test_a_split_is_only_shown_until_it_is_accepted(beads):
    session = Session(beads)
    session.cut(1, MIDDLES[1], (0, 0, 1))
    assert (len(session.labelmap), session.result, session.saver.unsaved) == (4, beads, None)
    for action in (session.remove, session.save):
        session.attempt(action)
        assert session.refused and "accept" in session.message
    session.cancel()
    assert (session.labelmap, session.past, list(Path().iterdir())) == (beads, [], [])


@pytest.mark.parametrize("ends", [(1, 2), (2, 1)])
def test_remove_after_a_split_takes_one_part(beads, ends):
    session = Session(beads)
    select(session, 1, 2).merge()
    session.split(*(MIDDLES[end] for end in ends))
    session.accept()
    session.remove()
    assert [bool(label_at(session, MIDDLES[bead])) for bead in (*ends, 3)] == [True, False, True]


def test_the_brush_goes_on_with_its_structure_and_starts_a_new_one_with_none(beads):
    session = Session(beads)
    for z in (3, 4):
        session.paint([(60, 5, z), (68, 5, z)], 2, (0, 0, 1), erase=False, hint=False)
    assert (len(session.labelmap), session.selected) == (4, (4,))
    session.paint([(60, 5, 3), (68, 5, 3)], 3, None, erase=True, hint=False)
    assert (len(session.labelmap), session.selected) == (3, ())
    session.undo()
    assert label_at(session, (64, 5, 3)) == 4


def test_what_is_hidden_or_faded_stays_so_when_the_numbers_change(beads):
    session = Session(beads, DisplayOptions(hide=3, translucent=1))
    select(session, 1, 2).merge()
    assert (session.hidden, session.display.translucent, session.selected) == ({2}, {1}, (1,))
    session.undo()
    assert session.hidden == {3}


def test_structures_keep_their_colours_through_corrections_and_a_restart(beads, three_beads):
    def colours(labelmap):
        return [tuple(labelmap.colours[labelmap.labels[at[::-1]]]) for at in MIDDLES.values()]

    session = Session(beads)
    first, second, third = colours(beads)
    select(session, 1, 2).merge()
    assert colours(session.labelmap) == [first, first, third]
    session.split(MIDDLES[2], MIDDLES[1])
    session.accept()
    assert colours(session.labelmap) == [first, second, third]  # the first choice that is free again
    select(session, 1).remove()
    select(session, 3).rename("small")
    session.save()
    stored = volseg.load_labels("volseg.seg.nrrd")
    for labelmap in (session.labelmap, volseg.segment(three_beads, seeds="volseg.seeds.json"), stored):
        assert (colours(labelmap)[1:], labelmap.structures[1].name) == ([second, third], "small")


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


@pytest.mark.parametrize("name", ["big", " big ", "structure 3"])
def test_a_name_in_use_is_refused_with_the_reason(beads, name):
    session = select(Session(beads.rename(1, "big")), 2)
    session.attempt(lambda: session.rename(name))
    assert f"is called {name.strip()!r}" in session.message
    assert not session.past


def test_the_doubtful_come_first_and_each_has_one_turn(beads):
    session = Session(beads.rename(2, "checked"))
    assert session.next_doubtful() == 3
    session.remove()
    assert [session.labelmap.structures[session.next_doubtful() - 1].name for _ in range(2)] == [
        "structure 1",
        "checked",
    ]
    assert session.attempt(session.next_doubtful) is None


def test_unsaved_corrections_are_on_disk_at_once_and_saving_replaces_nothing(beads, three_beads):
    for name in ("volseg.seg.nrrd", "volseg.seeds.json"):
        Path(name).write_text("mine")
    session = Session(beads)
    select(session, 1, 2).merge()
    assert "volseg.unsaved.seeds.json" in session.saver.farewell()
    assert len(volseg.segment(three_beads, seeds="volseg.unsaved.seeds.json")) == 2
    session.save()
    session.save()
    assert session.saver.farewell() is None
    assert len(list(Path().iterdir())) == 4
    assert Path("volseg.seg.nrrd").read_text() == Path("volseg.seeds.json").read_text() == "mine"


def test_a_save_with_paint_is_replaced_only_by_a_viewer_that_loaded_it(beads):
    first = Session(beads)
    first.paint([(60, 5, 3)], 2, None, erase=False, hint=False)
    first.save()
    Session(beads.with_seeds("volseg.seeds.json").rename(1, "a")).save()
    assert len(list(Path().iterdir())) == 2
    Session(beads.rename(1, "a")).save()
    assert len(beads.with_seeds("volseg.seeds.json")) == len(list(Path().iterdir())) == 4


def test_corrections_are_kept_elsewhere_if_the_folder_cannot_be_written(beads, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Path("gone").mkdir()
    session = Session(beads, save_to="gone/labels.nrrd")
    Path("gone").rmdir()
    select(session, 1, 2).merge()
    session.attempt(session.save)
    assert "Cannot write" in session.message
    assert session.saver.unsaved.is_file()


def test_saving_never_replaces_the_scan(beads, three_beads):
    with pytest.raises(volseg.VolsegError, match="input"):
        Session(beads, save_to=three_beads)


STEPS = ["merge", "split", "cut", "paint", "erase", "remove", "rename", "level", "undo", "redo"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 10**6)), min_size=3, max_size=8))
def test_whatever_was_done_the_seeds_give_the_saved_labels(beads, replayed, steps):
    def take(step, random):
        a, b = random.choice(inside, 2)
        session.selected = tuple({label_at(session, at) for at in (a, b)[: 1 + (step == "merge")]} - {0})
        own = {
            "split": lambda: session.split(a, inside[np.argsort(np.abs(inside - a).sum(axis=1))[300]]),
            "cut": lambda: session.cut(label_at(session, a), a, random.normal(size=3)),
            "paint": lambda: session.paint([a, b], 3, (0, 0, 1), erase=False, hint=False),
            "erase": lambda: session.paint([a, b], 3, None, erase=True, hint=False),
            "rename": lambda: session.rename(f"name {random.integers(3)}"),
            "level": lambda: session.set_level(round(random.uniform(*beads.level_range), 1)),
        }
        session.attempt(own.get(step) or getattr(session, step))
        session.accept()
        session.settle()

    for old in Path().iterdir():
        old.unlink()
    session, inside = Session(beads), np.argwhere(beads.labels)[:, ::-1]
    for step, seed in steps:
        take(step, np.random.default_rng(seed))
    session.save()
    assert [s.voxels for s in replayed().structures] == [s.voxels for s in session.labelmap.structures]
