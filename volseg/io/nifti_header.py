"""The few fields of a NIfTI-1 header that an ordinary file needs.

Importing nibabel or SimpleITK takes longer than reading such a file and writing its labels, so from NIfTI to NIfTI
neither is imported. They are for all other cases.
"""

import numpy as np

_FIELDS = {
    "sizeof_hdr": ("<i4", 0),
    "dim": ("(8,)<i2", 40),
    "datatype": ("<i2", 70),
    "bitpix": ("<i2", 72),
    "pixdim": ("(4,)<f4", 76),
    "vox_offset": ("<f4", 108),
    "scaling": ("(2,)<f4", 112),
    "xyzt_units": ("u1", 123),
    "qform_code": ("<i2", 252),
    "sform_code": ("<i2", 254),
    "qform": ("(6,)<f4", 256),
    "sform": ("(3,4)<f4", 280),
    "magic": ("S8", 344),
}
HEADER = np.dtype(_FIELDS)  # type: ignore[call-overload]
HEADER_BYTES, MAGIC = 348, b"n+1"
TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}


def fields_of(head: bytes) -> np.ndarray:
    """A record that may be changed, over a copy of a header's bytes."""
    return np.ndarray((), HEADER, bytearray(head.ljust(HEADER.itemsize, b"\0")))


def place_of(head: bytes) -> bytes:
    """A header that says where another one's voxels lie, and nothing else: its text may name the patient."""
    given, kept = fields_of(head), fields_of(b"")
    for name in ("pixdim", "qform_code", "sform_code", "qform", "sform"):
        kept[name] = given[name]
    kept["xyzt_units"] = given["xyzt_units"] % 8
    return kept.tobytes()
