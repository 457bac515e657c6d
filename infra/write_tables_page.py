"""Writes docs/tables.md from schemas/, and the index in docs/rules.md from the catalogue of rules."""

import re
from pathlib import Path

from acklake.lake.schemas import Schema, schemas, state_schemas, views
from acklake.model.catalogue import Closes, rules

PAGE = Path(__file__).parents[1] / "docs" / "tables.md"
RULES_PAGE = PAGE.with_name("rules.md")
INTRODUCTION = """# Tables and views

Written from [schemas/](../schemas) by `make docs`. Query them with `acklake sql`, in DuckDB's SQL:

```sh
acklake sql "SELECT cluster, stream, servers, summary FROM open_incidents WHERE severity = 'critical'"
```

Each table is a Delta table under `tables/` in the lake. Times are UTC. A number that is not known is null, never 0.
Where a view has a table's name, SQL reads the view, and the table is `stored_NAME`.
"""
INDEX = re.compile(r"^\| Rule \| Title \|.*\n(\|.*\n)*", re.MULTILINE)
ENDINGS = {
    Closes.WHEN_SOUND: "when a capture shows it mended",
    Closes.WHEN_SOUND_UNLESS_LOST: "when a capture shows it mended, unless messages were lost",
    Closes.WHEN_RESTORED: "when the same messages are back",
    Closes.WITH_THE_SET_UP: "when the setting or the version changes",
    Closes.BY_HAND: "with `acklake resolve`",
}


def rules_page() -> str:
    """The page as it stands, with a fresh index."""
    rows = [
        f"| [`{name}`](#{name}) | {rule.title} | `{rule.family}` | {ENDINGS[rule.closes]} |\n"
        for name, rule in rules().items()
    ]
    index = "".join(["| Rule | Title | Suite | Its incident closes |\n|---|---|---|---|\n", *rows])
    text, found = INDEX.subn(lambda _: index, RULES_PAGE.read_text("utf-8"))
    if found != 1:
        raise SystemExit(f"{RULES_PAGE} must have one table that starts with `| Rule | Title |`.")
    return text


def page() -> str:
    listed = [f"| `{name}` | {_purpose(query)} |" for name, query in views().items()]
    tables = [_table(schema) for schema in (*schemas().values(), *state_schemas().values())]
    return "\n".join([INTRODUCTION, "## Views\n", "| View | |", "|---|---|", *listed, "", "## Tables\n", *tables])


def _purpose(query: str) -> str:
    """A view starts with a comment that says what it shows."""
    lines = query.splitlines()
    end = next(index for index, line in enumerate(lines) if not line.startswith("--"))
    return " ".join(line.lstrip("- ") for line in lines[:end])


def _table(schema: Schema) -> str:
    key = ", ".join(f"`{name}`" for name in schema.key)
    rows = [f"| `{column.name}` | `{column.type}` | {column.meaning} |" for column in schema.columns]
    lines = [f"### `{schema.name}`\n", f"One row per {schema.grain}. Key: {key}.\n", "| Column | Type | |"]
    return "\n".join([*lines, "|---|---|---|", *rows, ""])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
    RULES_PAGE.write_text(rules_page(), encoding="utf-8")
