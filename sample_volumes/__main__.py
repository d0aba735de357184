"""Rewrite the sample files."""

from importlib import import_module

import SimpleITK as sitk

from . import FILES

for name, file in FILES.items():
    image = import_module(f"volseg_samples.{name}").simulate().volume.to_sitk()
    image.SetMetaData("ITK_FileNotes", f"Simulated {name}, made by volseg. Not a real scan.")
    sitk.WriteImage(image, file)
