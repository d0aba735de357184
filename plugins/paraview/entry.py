"""The file that ParaView loads. It only points to this installation, so it stays right when volseg is upgraded."""

import os
import sys

import volseg_plugins

SEARCH_PATHS = ("PYTHONHOME", "PYTHONPATH", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
"""ParaView's launchers point these at its own libraries. The child gets them as they are here."""

_TEXT = '''"""volseg for ParaView: load this file in Tools > Manage Plugins. `volseg plugin paraview` wrote it."""

import importlib.util
import os
import sys

PYTHON = {python!a}
PACKAGE = {package!a}
ENVIRONMENT = {environment!a}

paraview_plugin_name = "Volseg"

if not os.path.isfile(PACKAGE):
    raise ImportError(f"volseg is no longer at {{PACKAGE}}: run `volseg plugin paraview` again")
# This one package, and not the folder round it: the VTK there would crash ParaView.
spec = importlib.util.spec_from_file_location("volseg_plugins", PACKAGE)
if spec.name not in sys.modules:
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)

from volseg_plugins.paraview import child, display
from volseg_plugins.paraview.algorithms import Volseg, VolsegReader

child.INTERPRETER.update(python=PYTHON, environment=ENVIRONMENT)
display.watch()
'''


def entry_text() -> str:
    environment = {name: os.environ.get(name) for name in SEARCH_PATHS}
    return _TEXT.format(python=sys.executable, package=volseg_plugins.__file__, environment=environment)
