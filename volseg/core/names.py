"""Users' names for structures, made safe to write."""

import re
import unicodedata

INVISIBLE = re.compile(r"[\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164\ufeff\uffa0]")
IDLE_JOINERS = re.compile(r"(?:^|(?<=[\s\x00-\u058f]))[\u200c\u200d\ufe00-\ufe0f]+|[\u200c\u200d]+(?=\s|$)")
"""Joiners and variation selectors shape Persian, Indic scripts and emoji, but nothing in Latin, Greek or Cyrillic."""


def one_line(name: str) -> str:
    """A name with no control characters: it cannot end its line in a header, or drive a terminal."""
    return name if name.isprintable() else re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", " ", name)


def plain(name: str) -> str:
    """One spelling for all that look alike: single ordinary spaces, ordinary hyphens, and nothing invisible."""
    name = re.sub(r"[\u2010\u2011]", "-", INVISIBLE.sub("", one_line(name)))
    return unicodedata.normalize("NFC", " ".join(IDLE_JOINERS.sub("", unicodedata.normalize("NFC", name)).split()))
