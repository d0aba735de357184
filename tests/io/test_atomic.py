import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from volseg import VolsegError
from volseg.io.atomic import all_or_nothing, whole_or_nothing


def test_the_file_appears_only_at_the_end_and_like_any_other(tmp_path):
    (tmp_path / "plain").touch()
    with whole_or_nothing(tmp_path / "a.txt") as draft:
        draft.write_text("new")
        assert not (tmp_path / "a.txt").exists()
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.txt": "new", "plain": ""}
    assert (tmp_path / "a.txt").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_ctrl_c_keeps_the_old_file_and_leaves_no_litter(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), whole_or_nothing(tmp_path / "a.txt") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_replaced_file_stays_as_private_as_it_was(tmp_path):
    (tmp_path / "a.txt").touch(mode=0o600)
    mode = (tmp_path / "a.txt").stat().st_mode
    with whole_or_nothing(tmp_path / "a.txt") as draft:
        draft.write_text("new")
    assert (tmp_path / "a.txt").stat().st_mode == mode


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link.txt").symlink_to(tmp_path / "real.txt")
    with whole_or_nothing(tmp_path / "link.txt") as draft:
        draft.write_text("new")
    assert (tmp_path / "link.txt").is_symlink()
    assert (tmp_path / "real.txt").read_text() == "new"


def test_an_old_folder_comes_back_if_the_new_one_cannot_be_moved_in(tmp_path, monkeypatch):
    (tmp_path / "out" / "old").mkdir(parents=True)
    replace = Path.replace

    def refuse_the_draft(source, target):
        if source == draft:
            raise PermissionError(13, "in use")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refuse_the_draft)
    with pytest.raises(VolsegError, match="in use"), whole_or_nothing(tmp_path / "out") as draft:
        draft.mkdir()
    assert sorted(file.name for file in tmp_path.rglob("*")) == ["old", "out"]


def _save(path, text):
    with whole_or_nothing(path) as draft:
        draft.write_text(text)


def _contents(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


def test_files_of_one_save_appear_together(tmp_path):
    _save(tmp_path / "a", "old")
    with all_or_nothing():
        _save(tmp_path / "a", "new")
        _save(tmp_path / "b", "new")
        assert ((tmp_path / "a").read_text(), (tmp_path / "b").exists()) == ("old", False)
    assert _contents(tmp_path) == {"a": "new", "b": "new"}


@pytest.mark.parametrize("fault", [PermissionError(13, "in use"), KeyboardInterrupt()])
@pytest.mark.parametrize("victim", "abc")
def test_if_one_file_of_a_save_cannot_be_moved_in_none_changes(tmp_path, monkeypatch, fault, victim):
    _save(tmp_path / "a", "old a")
    _save(tmp_path / "c", "old c")
    replace = Path.replace

    def refuse(source, target):
        if source.match(f"new/{victim}"):
            raise fault
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises((VolsegError, KeyboardInterrupt)), all_or_nothing():
        for name in "abc":
            _save(tmp_path / name, "new")
    assert _contents(tmp_path) == {"a": "old a", "c": "old c"}


@pytest.mark.skipif(os.name == "nt", reason="Windows ends a process without a signal")
@pytest.mark.parametrize("stop", ["SIGTERM", "SIGKILL"])
def test_a_stopped_save_leaves_no_draft_or_the_next_one_removes_it(tmp_path, stop):
    script = f"""if True:
        import signal
        from volseg.io.atomic import whole_or_nothing
        with whole_or_nothing("a") as draft:
            draft.write_text("half")
            signal.raise_signal(signal.{stop})"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -getattr(signal, stop)
    assert len(list(tmp_path.iterdir())) == (stop == "SIGKILL")
    with whole_or_nothing(tmp_path / "b") as draft:
        draft.write_text("still in use")
        _save(tmp_path / "a", "new")
    assert _contents(tmp_path) == {"a": "new", "b": "still in use"}
