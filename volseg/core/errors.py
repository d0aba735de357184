"""Faults that a user can mend."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


class VolsegError(Exception):
    """A fault that a user can mend. Its message is one line that names the cause."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise VolsegError(f"this needs {module}, from the {extra} extra: run `{_install_command(extra)}`") from error


def _install_command(extra: str) -> str:
    """It names this Python and the extra's own packages, so it needs no active environment and no checkout."""
    from importlib.metadata import requires

    lines = (line.partition(";") for line in requires("volseg") or ())
    packages = " ".join(f'"{package}"' for package, _, marker in lines if f'"{extra}"' in marker)
    python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
    installer = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    return f"{installer} {packages}"
