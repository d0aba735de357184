"""Runs in pvpython: loads the plugin, then runs each piece of code that it is sent and answers with `result`."""

import inspect
import json
import os
import runpy
import sys
import traceback

inspect.getargspec = inspect.getfullargspec  # or Debian 12's ParaView loads no Python plugin

runpy.run_path(sys.argv[1])
assert "paraview.servermanager" not in sys.modules, "auto-loaded in the GUI, the plugin would open a second session"

names = {}
exec("import numpy as np\nfrom paraview.simple import *\nfrom paraview import servermanager", names)
names["LoadPlugin"](sys.argv[1], ns=names)
with os.fdopen(0) as requests, os.fdopen(os.dup(1), "w") as answers:
    os.dup2(2, 1)
    for line in requests:
        code, values = json.loads(line)
        names.update(values, result=None)
        try:
            exec(code, names)
            answer = {"result": names["result"]}
        except Exception:
            answer = {"exception": traceback.format_exc()}
        print(json.dumps(answer, default=lambda array: array.tolist()), file=answers, flush=True)
