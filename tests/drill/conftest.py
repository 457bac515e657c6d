import os

import pytest

from tests.support.processes import find_tool


@pytest.fixture(scope="session")
def server():
    return find_tool("nats-server", "make servers")


@pytest.fixture(scope="session")
def _root():
    if os.geteuid() != 0:
        pytest.skip("a power cut needs root and loop devices")
