"""What reaches the terminal."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STANDARD_ERROR = 2


def escape_what_cannot_be_printed() -> None:
    """Names come in any script, but a pipe on Windows, or an old locale, has few letters."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@contextmanager
def decoders_muted() -> Iterator[None]:
    """ITK's decoders write past Python, before the one-line error that says the same and names the file.

    This holds for the whole process, so it is for commands, not for the library.
    """
    kept = os.dup(STANDARD_ERROR)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), STANDARD_ERROR)
        yield
    finally:
        os.dup2(kept, STANDARD_ERROR)
        os.close(kept)
