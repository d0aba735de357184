import sys

import pytest
from volseg_plugins.paraview import child


def test_a_python_that_has_gone_or_lost_volseg_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(child, "INTERPRETER", {"python": str(tmp_path / "python"), "environment": {}})
    with pytest.raises(child.Failure, match="run `volseg plugin paraview` again"):
        child.Child()
    (tmp_path / "numpy.py").write_text("raise ImportError('numpy is broken')")
    child.INTERPRETER.update(python=sys.executable, environment={"PYTHONPATH": str(tmp_path)})
    with pytest.raises(child.Failure, match="numpy is broken"):
        child.Child().ask({"job": "load", "path": "x" * 1_000_000}, print)


def test_an_interrupted_request_leaves_no_answer_for_the_next(monkeypatch, balls):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(child, "INTERPRETER", {"python": sys.executable, "environment": {}})
    worker = child.Child()
    with pytest.raises(KeyboardInterrupt):
        worker.ask({"job": "load", "path": str(balls)}, interrupt)
    assert not worker.running


def test_the_child_imports_nothing_from_the_current_folder(monkeypatch, tmp_path, balls):
    monkeypatch.setattr(child, "INTERPRETER", {"python": sys.executable, "environment": {}})
    monkeypatch.chdir(tmp_path)
    (tmp_path / "numpy.py").write_text("raise ImportError")
    assert child.Child().ask({"job": "load", "path": str(balls)}, print)["array"].shape == (40, 56, 68)
