"""Sends our package to a cluster's executors, which need not have it installed."""

import atexit
import shutil
import tempfile
import zipfile
from importlib import resources
from pathlib import Path

from pyspark import SparkContext

from acklake.lake.packaged import data_root


def ship_package(context: SparkContext) -> None:
    package, data = resources.files("acklake"), data_root()
    if not isinstance(package, Path) or not isinstance(data, Path):
        return  # it was imported from an archive, which --py-files has shipped already
    folder = tempfile.mkdtemp(prefix="acklake-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    target = Path(folder, "acklake.zip")
    with zipfile.ZipFile(target, "w", strict_timestamps=False) as archive:
        for file in package.rglob("*"):
            name = file.relative_to(package.parent)
            if not {"__pycache__", "_data"} & set(name.parts):
                archive.write(file, name)
        for file in (*data.glob("schemas/**/*"), *data.glob("expectations/*")):
            archive.write(file, "acklake/_data" / file.relative_to(data))
    context.addPyFile(str(target))
