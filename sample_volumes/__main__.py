"""Rewrite the sample files."""

import SimpleITK as sitk

from . import FILES, engine, knee

for name, simulate in {"engine": engine.simulate, "knee": knee.simulate}.items():
    volume = simulate().volume
    assert volume is not None
    image = volume.to_sitk()
    image.SetMetaData("ITK_FileNotes", f"Simulated {name}, made by volseg. Not a real scan.")
    sitk.WriteImage(image, FILES[name])
