"""Finds the NATS CLI's tables in a text: framed, in Markdown, or as CSV."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

# The frame, also as Windows shows it under another code page.
_BAR = re.compile("[│┃║]|Γöé|â”\u201a")
_RULE = re.compile(r"\W*[-=─━═]{3}\W*|.{0,12}(?:ΓöÇ|â”€){3}.*")
# The forerunner of `nats server stream-check` printed columns without a frame.
_UNFRAMED_HEADER = re.compile(r"STREAM REPLICA +RAFT .* SEQUENCES +STATUS")
_UNFRAMED_ROW = re.compile(r"([^|]+)\|[^|]*\| leader: (\S*) *\| peers:(.*)")
_LONGEST_LINE = 5000

Row = dict[str, str]


@dataclass
class Table:
    line: int
    title: str
    columns: list[str]  # in lower case, and only their letters
    rows: list[tuple[int, Row]] = field(default_factory=list)
    bad_lines: list[int] = field(default_factory=list)  # rows with too few or too many cells


def find_tables(lines: Sequence[str], is_header: Callable[[set[str]], bool]) -> Iterator[Table]:
    """Those whose header is wanted, and every other one that has the CLI's frame."""
    table, separator, title = None, "", ""
    for number, line in enumerate((line[:_LONGEST_LINE].strip() for line in lines), 1):
        if _RULE.fullmatch(line) and not line.startswith(("╭", "╰")):
            continue
        if header := _header(line, is_header):
            yield from [table] if table else []
            table, separator, title = Table(number, title, header[1]), header[0], ""
        elif table and len(cells := _cells(line, separator)) > 2 and (separator == "|" or _is_row(cells, table)):
            # The checks have a last column without a heading, which a spreadsheet drops.
            width = len(table.columns) - (separator != "|" and not table.columns[-1])
            if len(cells) < width or any(cells[len(table.columns) :]):
                table.bad_lines.append(number)
            elif any(cells):
                table.rows.append((number, dict(zip(table.columns, cells, strict=False))))
        elif line:
            yield from [table] if table else []
            table, cells = None, _cells(line, "|")
            if len(cells) > 2 and _BAR.match(line):
                table, separator, title = Table(number, title, list(map(_name, cells))), "|", ""
            else:
                title = cells[0] if len(cells) == 1 else ""
    yield from [table] if table else []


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
    cells = _BAR.split(line) if _BAR.search(line) else line.split("|")
    # A framed row that lacks its last bar was cut off, perhaps inside a number.
    return [cell.strip() for cell in (cells if cells[0] else cells[1:-1])]


def _is_row(cells: list[str], table: Table) -> bool:
    """Prose has commas and spaces too."""
    return 2 * len(cells) > len(table.columns) and any(cell[:1].isdigit() for cell in cells)


def _name(heading: str) -> str:
    return re.sub("[^a-z]", "", heading.lower())
