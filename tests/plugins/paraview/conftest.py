"""One real pvpython for all the tests. PVPYTHON names another than that on the PATH."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from textwrap import dedent

import pytest
from click.testing import CliRunner

from volseg.cli.main import main

HELPERS = """
from vtkmodules.util.numpy_support import vtk_to_numpy

def output(source, port=0):
    source.UpdatePipeline()
    return source.GetClientSideObject().GetOutputDataObject(port)

def labels_of(source):
    return vtk_to_numpy(output(source).GetPointData().GetArray("labels"))

def summary_of(source):
    source.UpdatePipeline()
    source.UpdatePropertyInformation()
    return source.GetPropertyValue("Summary")

def stages_of(source):
    stages, algorithm = set(), source.GetClientSideObject()
    tag = algorithm.AddObserver("ProgressEvent", lambda *_: stages.add(algorithm.GetProgressText()))
    source.UpdatePipeline()
    algorithm.RemoveObserver(tag)
    return sorted(stage.removeprefix("Volseg: ") for stage in stages if stage)

def child_of(source):
    return source.GetClientSideObject().child._process.pid

def clear():
    for proxy in [*sorted(GetSources().values(), key=lambda s: -s.GetGlobalID()), *GetViews()]:
        Delete(proxy)
"""


class Session:
    def __init__(self, process, log):
        self.process, self.log = process, log

    def __call__(self, code, **values):
        """Run code in ParaView with these variables set, and return what it calls `result`."""
        print(json.dumps([dedent(code), values], default=str), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, f"pvpython has ended:\n{self.messages()}"
        answer = json.loads(line)
        assert "result" in answer, answer["exception"] + self.messages()
        return answer["result"]

    def messages(self):
        """What ParaView has reported since this was last asked."""
        return self.log.read()


@pytest.fixture(scope="session")
def pvpython(need, tmp_path_factory):
    program = shutil.which(os.environ.get("PVPYTHON", "pvpython"))
    need(program, "ParaView's pvpython")
    folder = tmp_path_factory.mktemp("paraview")
    plugin, log = folder / "my <volseg> & 'co'.v2.py", folder / "log"
    assert CliRunner().invoke(main, ["plugin", "paraview", "-o", str(plugin)]).exit_code == 0
    # As ParaView's launchers do, put a numpy on the path that is not volseg's.
    (folder / "numpy.py").write_text("raise ImportError('this is the numpy of ParaView')")
    screen = []
    if sys.platform == "linux":
        need(shutil.which("xvfb-run"), "xvfb-run")
        # A server that resets when its last client leaves can refuse the next, and ParaView then aborts.
        screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1280x1024x24 -noreset"]
    command = [*screen, program, "--disable-registry", Path(__file__).with_name("session.py"), plugin]
    with ExitStack() as stack:
        errors = stack.enter_context(log.open("w"))
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True)
        session = Session(stack.enter_context(process), stack.enter_context(log.open(errors="replace")))
        session(HELPERS + "import os; os.environ['PYTHONPATH'] = folder", folder=folder)
        yield session
    assert process.returncode == 0, log.read_text()


@pytest.fixture
def paraview(pvpython, balls):
    """The session, with the balls as `scan` and the filter on them as `parts`. Any message left unread is a fault."""
    pvpython("scan = VolsegReader(FileName=path); parts = Volseg(Input=scan)", path=balls)
    yield pvpython
    pvpython("clear()")
    assert not pvpython.messages()
