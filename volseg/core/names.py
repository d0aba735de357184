"""Users' names for structures, made safe to write."""

import re


def one_line(name: str) -> str:
    """A name with no control characters: it cannot end its line in a header, or drive a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", " ", name)
