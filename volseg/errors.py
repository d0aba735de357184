"""Faults that a user can mend."""

from importlib import import_module
from types import ModuleType


class VolsegError(Exception):
    """A fault that a user can mend. Its message is one line that names the cause."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise VolsegError(f'this needs {module}: run `pip install ".[{extra}]"` in the volseg folder') from error
