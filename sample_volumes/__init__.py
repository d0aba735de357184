"""Small simulated scans that ship with volseg, as `sample:engine` and `sample:knee`.

`volseg_samples.engine.simulate()` and `volseg_samples.knee.simulate()` make them anew, with their exact labels.
`python -m volseg_samples` rewrites the files.
"""

from pathlib import Path

FILES = {name: Path(__file__).with_name(f"simulated_{name}.nii.gz") for name in ("engine", "knee")}
