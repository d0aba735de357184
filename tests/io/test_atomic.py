from pathlib import Path

import pytest

from volseg import VolsegError
from volseg.io.atomic import whole_or_nothing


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
