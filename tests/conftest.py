import pytest

import coseed


@pytest.fixture(scope="session")
def ray():
    """One embedded Ray for all tests of a process. Runs on the `ray` engine find it and leave it up."""
    with coseed.ray_session():
        yield
