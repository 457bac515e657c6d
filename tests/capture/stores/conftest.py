import shutil
import tarfile

import pytest

from tests.support.processes import ROOT


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Stores of real servers: a folder per case, with a folder per server and `truth.json`."""
    folder = tmp_path_factory.mktemp("recorded")
    with tarfile.open(ROOT / "tests" / "data" / "stores.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "stores"


@pytest.fixture
def clean(recorded, tmp_path):
    """Three sound copies to change: sequences 1 to 405 in `1.blk` and to 520 in `2.blk`, 79 bytes each."""
    return shutil.copytree(recorded / "clean-2.12.1", tmp_path / "lab")
