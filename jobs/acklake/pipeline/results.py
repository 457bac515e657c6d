"""Reading the lake. None of it starts a JVM."""

from typing import Any

from acklake.lake.catalog import catalog_statements
from acklake.lake.reader import Reader
from acklake.lake.storage.location import open_storage
from acklake.settings import Settings
from acklake.status.overview import Overview, read_overview


def open_reader(settings: Settings) -> Reader:
    return Reader.of_lake(open_storage(settings))


def query(settings: Settings, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    return open_reader(settings).result(sql)


def overview(settings: Settings) -> Overview:
    return read_overview(open_reader(settings), settings)


def catalog(settings: Settings, database: str) -> list[str]:
    return catalog_statements(open_storage(settings), database)
