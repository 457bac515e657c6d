import tarfile

import pytest

from tests.support.processes import ROOT


@pytest.fixture(scope="session")
def pastes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pastes")
    with tarfile.open(ROOT / "tests" / "data" / "pastes.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder
