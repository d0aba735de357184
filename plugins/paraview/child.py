"""ParaView's end of the child process in which volseg runs."""

from __future__ import annotations

import os
import subprocess
import tempfile
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any

from volseg_plugins.paraview.messages import Message, receive, send

INTERPRETER: dict[str, Any] = {}
"""volseg's "python", and the "environment" variables to set or, if None, to clear. The loaded file fills this in."""


class Failure(Exception):
    """What to tell the user, in one line."""


class Child:
    """A worker that remembers its scan. It ends with this object, or with ParaView."""

    def __init__(self) -> None:
        python, environment = INTERPRETER["python"], {**os.environ, **INTERPRETER["environment"]}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by _end)
        try:
            self._process: Any = subprocess.Popen(
                [python, "-P", "-m", "volseg_plugins.paraview.worker"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                env={name: value for name, value in environment.items() if value is not None},
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        except OSError as error:
            self._log.close()
            raise Failure(f"cannot start {python} ({error.strerror}): run `volseg plugin paraview` again") from error
        self.stop = weakref.finalize(self, _end, self._process, self._log)

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def ask(self, request: Message, progress: Callable[[str, float], None]) -> Message:
        """The worker's answer. `progress` is told each stage and the share done."""
        try:
            send(self._process.stdin, request)
            while "progress" in (answer := receive(self._process.stdout)):
                progress(*answer["progress"])
        except (OSError, EOFError) as error:
            raise Failure(self._cause_of_death()) from error
        except BaseException:
            self.stop()  # as after Ctrl-C, or its late answer would be taken for that of the next request
            raise
        if "error" in answer:
            raise Failure(answer["error"])
        return answer

    def _cause_of_death(self) -> str:
        code = self._process.wait()
        self._log.seek(0)
        words = self._log.read().decode(errors="replace").strip()
        self.stop()
        return f"its process ended with code {code}" + (f":\n{words}" if words else ", perhaps for lack of memory")


def _end(process: Any, log: IO[bytes]) -> None:
    process.kill()
    process.wait()
    for stream in (process.stdin, process.stdout, log):
        with suppress(OSError):  # a request that was cut short cannot be flushed
            stream.close()
