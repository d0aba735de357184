import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans, which are not part of the project."""
    if "VOLSEG_DATA" not in os.environ:
        pytest.skip("set VOLSEG_DATA to the folder of real scans")
    return Path(os.environ["VOLSEG_DATA"])
