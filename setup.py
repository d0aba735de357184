"""The build compiles the kernels, so that the first run need not. All else is in pyproject.toml."""

import subprocess
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithKernels(build_py):
    def run(self) -> None:
        # A failure costs only time: whatever is missing is compiled when it is first needed.
        subprocess.run([sys.executable, Path(__file__).with_name("precompile.py")], check=False)
        super().run()


setup(cmdclass={"build_py": BuildWithKernels})
