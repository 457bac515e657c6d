"""Finds the NATS CLI's tables in a text: framed, in Markdown, or as CSV."""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

# The frame, also as Windows shows it under another code page.
_BAR = re.compile("[│┃║]|Γöé|â”\u201a")
_RULE = re.compile(r"\W*[-=─━═]{3}\W*|.{0,12}(?:ΓöÇ|â”€){3}.*")
# The forerunner of `nats server stream-check` printed columns without a frame.
_UNFRAMED_HEADER = re.compile(r"STREAM REPLICA +RAFT .* SEQUENCES +STATUS")
_UNFRAMED_ROW = re.compile(r"([^|]+)\|[^|]*\| leader: (\S*) *\| peers:(.*)")
_LONGEST_LINE = 5000
_MOST_LINES_BETWEEN_ROWS = 4  # people leave rows out, and write "..." or a remark in their place

Row = dict[str, str]


@dataclass
class Table:
    line: int
    title: str
    separator: str
    columns: list[str]  # in lower case, and only their letters
    rows: list[tuple[int, Row]] = field(default_factory=list)
    bad_lines: list[int] = field(default_factory=list)  # rows with too few or too many cells


def find_tables(lines: Sequence[str], is_header: Callable[[set[str]], bool]) -> list[Table]:
    """Those whose header is wanted, and every other one that has bars."""
    tables: list[Table] = []
    title, open_until = "", 0
    for number, line in enumerate((line[:_LONGEST_LINE].strip(" ") for line in lines), 1):
        is_open = number <= open_until and not line.startswith(("╭", "╰"))
        if not line.strip() or _RULE.fullmatch(line):
            open_until = open_until + 1 if is_open else 0
            continue
        framed = _cells(line, "|")
        is_foreign = len(framed) > 2 and not re.search(r"\d", line) and not is_open
        if header := _header(line, is_header) or (("|", list(map(_name, framed))) if is_foreign else None):
            tables.append(Table(number, title, *header))
            title, open_until = "", number + _MOST_LINES_BETWEEN_ROWS
        elif is_open and _add_row(tables[-1], number, line):
            open_until = number + _MOST_LINES_BETWEEN_ROWS
        else:
            title = framed[0] if len(framed) == 1 else ""
            open_until = 0 if len(framed) == 1 and line[0] == line[-1] == "|" else open_until  # the next one's title
    return tables


def _add_row(table: Table, number: int, line: str) -> bool:
    cells = _cells(line, table.separator)
    # Prose has commas and spaces too.
    looks_like_a_row = 2 * len(cells) > len(table.columns) and any(cell[:1].isdigit() for cell in cells)
    if not (looks_like_a_row or (table.separator == "|" and len(cells) > 2)):
        return False
    # The checks have a last column without a heading, which a spreadsheet drops.
    width = len(table.columns) - (table.separator != "|" and not table.columns[-1])
    if len(cells) < width or any(cells[len(table.columns) :]):
        table.bad_lines.append(number)
    elif any(cells):
        table.rows.append((number, dict(zip(table.columns, cells, strict=False))))
    return True


def _header(line: str, is_header: Callable[[set[str]], bool]) -> tuple[str, list[str]] | None:
    if _UNFRAMED_HEADER.match(line):
        return " ", [*map(_name, re.split(r"\s\s+", line)[:-2]), "first", "last", "leader", "peers"]
    for separator in "|,;\t" if re.search("messages|floor|online|source", line, re.IGNORECASE) else "":
        columns = list(map(_name, _cells(line, separator)))
        if is_header(set(columns)):
            return separator, columns
    return None


def _cells(line: str, separator: str) -> list[str]:
    if separator == " ":
        return [*row[1].split(), row[2], row[3]] if (row := _UNFRAMED_ROW.match(line)) else line.split()
    if separator != "|":
        try:
            # Some versions of the CLI write a comma inside quotes as `\,`.
            return [cell.strip().replace("\\,", ",") for cell in next(csv.reader([line], delimiter=separator), [])]
        except csv.Error:
            return []
    cells = _BAR.split(line.strip()) if _BAR.search(line) else line.strip().split("|")
    # A framed row that lacks its last bar was cut off, perhaps inside a number.
    return [cell.strip() for cell in (cells if cells[0] else cells[1:-1])]


def _name(heading: str) -> str:
    return re.sub("[^a-z]", "", heading.lower())
