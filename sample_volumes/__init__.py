"""Small simulated scans that ship with volseg, as `sample:NAME`.

The function `simulate()` in the module of each name makes it anew, with its exact labels.
`python -m volseg_samples` rewrites the files.
"""

from pathlib import Path

NAMES = ("engine", "knee", "grains", "foam", "casting")
FILES = {name: Path(__file__).with_name(f"simulated_{name}.nii.gz") for name in NAMES}
