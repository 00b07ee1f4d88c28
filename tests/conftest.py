import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets, which is not part of the project."""
    folder = os.environ.get("FEWSENSE_DATA")
    if not folder:
        pytest.skip("FEWSENSE_DATA does not name a folder of public data")
    return Path(folder)
