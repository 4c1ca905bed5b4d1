import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Or a suite that began with no compiled kernels would change its path halfway.
os.environ.setdefault("MEDPOINTS_COMPILE", "first")

settings.register_profile(
    "quick", max_examples=25, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real subjects and sample files, which is not part of the project."""
    folder = os.environ.get("MEDPOINTS_SHARED")
    if not folder:
        pytest.skip("MEDPOINTS_SHARED is not set")
    return Path(folder)
