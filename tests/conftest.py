import pytest
from support import SPECS

import opgen


@pytest.fixture(scope="session")
def ops():
    """The catalogue."""
    return opgen.load(SPECS)
