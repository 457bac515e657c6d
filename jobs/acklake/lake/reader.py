"""SQL over the tables and views, through deltalake and DuckDB. No JVM."""

import difflib
import json
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import duckdb
import sqlglot
from sqlglot import exp

from acklake.errors import AcklakeError
from acklake.lake.head import Head, read_head
from acklake.lake.schemas import Column, Schema, schemas, state_schemas, table_key
from acklake.lake.state import all_state
from acklake.lake.storage.base import Storage
from acklake.lake.views import STORED, all_names, all_views, names_in

Row = dict[str, Any]
NO_EXTRAS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
}
# In this order: turning external access off leaves open whatever folder DuckDB would spill to.
SANDBOX = """
SET temp_directory = ''; SET enable_external_access = false; SET disabled_filesystems = 'LocalFileSystem';
SET TimeZone = 'UTC'; SET lock_configuration = true
"""
# Each thread takes its share of a memory limit, so a large machine would fail where a small one does not.
MOST_THREADS_WITHIN_LIMIT = 4
MOST_CAPTURES_HELD = 1_000_000  # about 100 MB
EXPLAIN = re.compile(r"\s*explain\s+(analy[sz]e\s+|\([\w\s,]*\)\s*)?", re.IGNORECASE)
# Only constants reach Arrow, where they skip files. So a subquery that is marked thus is run first, and written out.
# The first two branches pass over comments and strings.
FEW_VALUES = re.compile(r"--.*|'[^']*'|IN \(/\* few \*/((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)")
PARAMETER = re.compile(r"\$([a-z_]+)")
NO_SUCH_TABLE = re.compile(r"Table with name (.+?) does not exist")


class Reader:
    """Sees the lake as of one whole run, and opens only the tables that a query needs."""

    def __init__(
        self, load: Callable[[str], Any], state: Callable[[str], list[Row]] = lambda _: [], memory_mb: int | None = None
    ) -> None:
        """`load` gives a table as Arrow, or None if it has no rows yet. `state` gives the objects of a kind."""
        self._load = load
        self._state = state
        self._known: set[str] = set()
        self._few: dict[str, list[str]] = {}  # by subquery
        threads = min(os.cpu_count() or 1, MOST_THREADS_WITHIN_LIMIT)
        limits: dict[str, Any] = {"memory_limit": f"{memory_mb}MB", "threads": threads} if memory_mb else {}
        self._db = duckdb.connect(config=NO_EXTRAS | limits)
        self._db.execute(SANDBOX)

    @classmethod
    def of_lake(cls, storage: Storage, head: Head | None = None, memory_mb: int | None = None) -> "Reader":
        versions = (head or read_head(storage)).versions
        return cls(
            lambda table: _rows_of(storage, table, versions[table]) if table in versions else None,
            lambda kind: all_state(storage, kind),
            memory_mb,
        )

    def rows(self, query: str, parameters: Mapping[str, Any] | None = None) -> list[Row]:
        names, rows = self.result(query, parameters)
        return [dict(zip(names, row, strict=True)) for row in rows]

    def result(
        self, query: str, parameters: Mapping[str, Any] | None = None, *, most: int | None = None
    ) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Column names and rows of one read-only statement. Values go in `parameters`, as `$name`."""
        try:
            self._require_one_reading(query)
            for name in names_in(query):
                self._define(name)
            query = self._with_constants(query, parameters or {})
            cursor = self._db.execute(query, _used_by(query, parameters or {}))
            names = [column[0] for column in cursor.description]
            return names, cursor.fetchall() if most is None else cursor.fetchmany(most)
        except duckdb.InterruptException:
            raise AcklakeError("The query took too long. Narrow it, or run it with `acklake sql`.") from None
        except duckdb.OutOfMemoryException:
            fix = "Narrow it, or give it more: the dashboard's limit is --memory-mb"
            raise AcklakeError(f"The query needs more memory than it may have. {fix}.") from None
        except duckdb.PermissionException:
            raise AcklakeError("Files and addresses are disabled in queries. Read the lake's tables.") from None
        except duckdb.Error as error:
            cause = " ".join(str(error).split("\n\n")[0].split())
            if missing := NO_SUCH_TABLE.search(cause):  # DuckDB knows only the tables that have been opened
                close = "".join(
                    f" Did you mean {name}?" for name in difflib.get_close_matches(missing[1], all_names(), 1)
                )
                cause = f"There is no table or view {missing[1]}.{close}"
            raise AcklakeError(f"{cause} (`acklake sql 'show tables'` lists what there is.)") from None

    def bounded_result(self, query: str, most: int, seconds: float) -> tuple[list[str], list[tuple[Any, ...]]]:
        """For a query typed into a shared server. Rows may be left unread, so make a new reader afterwards."""
        alarm = threading.Timer(seconds, self._db.interrupt)
        alarm.start()
        try:
            return self.result(query, most=most)
        finally:
            alarm.cancel()

    def _require_one_reading(self, query: str) -> None:
        kinds = [statement.type for statement in self._db.extract_statements(query)]
        if not kinds:
            raise AcklakeError("The query is empty. Try FROM open_incidents, or SHOW TABLES.")
        if kinds == [duckdb.StatementType.EXPLAIN] and (explain := EXPLAIN.match(query)):
            self._require_one_reading(query[explain.end() :])  # with ANALYZE it is run
        elif kinds != [duckdb.StatementType.SELECT] and not (
            kinds == [duckdb.StatementType.MULTI] and _is_pivot(query)
        ):
            raise AcklakeError("The lake is read-only. Give one SELECT, PIVOT, EXPLAIN, SHOW, DESCRIBE or SUMMARIZE.")

    def _define(self, name: str) -> None:
        if name in self._known:
            return
        self._known.add(name)
        if name in all_views():
            for source in names_in(all_views()[name]):
                self._define(source)
            self._db.execute(f"CREATE VIEW {name} AS {self._with_constants(all_views()[name], {})}")
        elif name in state_schemas():
            self._from_json(name, state_schemas()[name], self._state(name))
        elif (arrow := self._load(name.removeprefix(STORED))) is not None:
            self._db.register(name, self._with_every_column(arrow, schemas()[name.removeprefix(STORED)]))
        else:
            self._from_json(name, schemas()[name.removeprefix(STORED)], [])

    def _with_constants(self, query: str, parameters: Mapping[str, Any]) -> str:
        def written_out(few: re.Match[str]) -> str:
            if few[1] is None:
                return few[0]
            texts = f"SELECT DISTINCT value::VARCHAR FROM ({few[1]}) AS few (value) WHERE value IS NOT NULL"
            if (key := repr((texts, _used_by(texts, parameters)))) not in self._few:
                self._few[key] = [exp.convert(text).sql("duckdb") for (text,) in self.result(texts, parameters)[1]]
            return f"IN ({', '.join(self._few[key]) or 'SELECT NULL WHERE false'})"

        return FEW_VALUES.sub(written_out, query)

    def _with_every_column(self, arrow: Any, schema: Schema) -> Any:
        """A table that an earlier release wrote lacks the columns that were added since. They read as null."""
        fields = {field.name: field for field in arrow.schema}
        lacking = [f'NULL::{_type(each)} AS "{each.name}"' for each in schema.columns if each.name not in fields]
        if not lacking:
            return arrow
        import pyarrow.dataset  # slow to import, and an empty lake does not need it

        fields |= {field.name: field for field in pyarrow.table(self._db.sql(f"SELECT {', '.join(lacking)}")).schema}
        in_order = [fields[name] for name in dict.fromkeys([*schema.names, *fields])]
        rows = arrow if isinstance(arrow, pyarrow.dataset.Dataset) else pyarrow.dataset.dataset(arrow)
        return rows.replace_schema(pyarrow.schema(in_order))

    def _from_json(self, name: str, schema: Schema, rows: list[Row]) -> None:
        types = {column.name: _type(column) for column in schema.columns}
        items = f"SELECT unnest(from_json($rows, '{json.dumps([types])}')) AS item"
        self._db.execute(f"CREATE TABLE {name} AS SELECT item.* FROM ({items})", {"rows": json.dumps(rows)})


def _used_by(query: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """DuckDB refuses any other."""
    return {name: parameters[name] for name in PARAMETER.findall(query) if name in parameters}


def _is_pivot(query: str) -> bool:
    """DuckDB first makes a type of a PIVOT's values, so it does not tell a query with one from a write with one."""
    try:
        return isinstance(sqlglot.parse_one(query, "duckdb"), exp.Query | exp.Pivot)
    except sqlglot.errors.SqlglotError:
        return False


def _type(column: Column) -> str:
    return exp.DataType.build(column.type, "spark").sql("duckdb")


def _rows_of(storage: Storage, table: str, version: int) -> Any:
    """Nearly every query joins `captures`, and each would fetch the small files of the day's runs again."""
    rows = dataset(storage, table, version)
    with _explained(storage, table):
        return rows.to_table() if table == "captures" and rows.count_rows() <= MOST_CAPTURES_HELD else rows


def dataset(storage: Storage, table: str, version: int) -> Any:
    from deltalake import DeltaTable  # slow to import, and an empty lake does not need it

    with _explained(storage, table):
        uri = storage.uri(table_key(table))
        return DeltaTable(uri, version=version, storage_options=storage.delta_options()).to_pyarrow_dataset()


@contextmanager
def _explained(storage: Storage, table: str) -> Iterator[None]:
    from deltalake.exceptions import DeltaError
    from pyarrow import ArrowException

    try:
        yield
    except (DeltaError, ArrowException, OSError) as error:
        uri, cause = storage.uri(table_key(table)), str(error).splitlines()[0].rstrip(".")
        raise AcklakeError(f"Cannot read {uri}: {cause}. If damaged, delete it and run `acklake rebuild`.") from None
