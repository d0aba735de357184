import ast
import sys
from pathlib import Path

import pytest
import volseg_plugins
from click.testing import CliRunner
from hypothesis import example, given
from hypothesis import strategies as st
from volseg_plugins.paraview.entry import entry_text

from volseg.cli.main import main


def test_it_writes_the_file_and_says_how_to_load_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["plugin", "paraview"])
    assert str(tmp_path / "volseg_paraview.py") in result.output and "Manage Plugins" in result.output
    assert ascii(sys.executable) in Path("volseg_paraview.py").read_text()


@pytest.mark.parametrize(("name", "words"), [("plugin.txt", ".py"), ("nowhere/plugin.py", "no folder")])
def test_a_bad_output_is_refused(tmp_path, name, words):
    result = CliRunner().invoke(main, ["plugin", "paraview", "-o", str(tmp_path / name)])
    assert result.exit_code == 1 and words in result.output and not list(tmp_path.iterdir())


@pytest.mark.slow
@given(st.text())
@example('C:\\new\\\'"""{x}\n\udcff')
def test_paths_stay_text(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "executable", path)
        patch.setattr(volseg_plugins, "__file__", path)
        statements = ast.parse(entry_text().encode("ascii")).body
    values = {s.targets[0].id: s.value for s in statements if isinstance(s, ast.Assign)}
    assert values["PYTHON"].value == values["PACKAGE"].value == path


def test_a_file_whose_volseg_has_gone_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr(volseg_plugins, "__file__", str(tmp_path / "gone.py"))
    with pytest.raises(ImportError, match="run `volseg plugin paraview` again"):
        exec(entry_text(), {})
