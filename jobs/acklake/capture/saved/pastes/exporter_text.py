"""Samples as an exporter serves them, or as Prometheus' own page shows them."""

import re
from collections import Counter
from collections.abc import Iterator

from acklake.capture.names import UNNAMED
from acklake.capture.prometheus.series import Sample, Series, figure_of, series_of, server_records
from acklake.capture.saved.pastes.paste import Paste
from acklake.errors import FormatError

_LABEL = re.compile(r'(\w+) ?= ?"((?:[^"\\\n]|\\.)*)"')
_SAMPLE = re.compile(r"^[ \t`]*([\w:]+) ?\{(.*)\}(?:[ \t]+|[ \t]*\n[ \t]*(?=\d\S*$))(\S+)(?: (\d{13}))?", re.MULTILINE)
_VALUE = re.compile(r"[-+]?(\d+(\.\d+)?(e[-+]?\d+)?|NaN|Inf)", re.IGNORECASE)
_SERIES = re.compile(r"^[ \t`]*([\w:]+) ?\{", re.MULTILINE)


def exporter_pastes(text: str) -> Iterator[Paste]:
    """A series that comes again belongs to a later scrape."""
    scrapes: dict[int, tuple[int, list[Sample]]] = {}
    seen: Counter[Series] = Counter()
    found = {match.start(): match for match in _SAMPLE.finditer(text)}
    for start in (match.start() for match in _SERIES.finditer(text) if figure_of(match[1])):
        is_last = text.find("\n", found[start].end()) < 0 if start in found else False
        if start not in found or not _VALUE.fullmatch(found[start][3]) or (is_last and text.startswith("#")):
            line = text.count("\n", 0, start) + 1
            raise FormatError(f"the sample in line {line} is cut off, or its value is no plain number")
    for match in sorted(found.values(), key=lambda match: match[4] or ""):
        labels = {name: re.sub(r"\\(.)", r"\1", value) for name, value in _LABEL.findall(match[2])}
        if series := series_of(match[1], labels):
            if seen[series] not in scrapes:
                scrapes[seen[series]] = text.count("\n", 0, match.start()) + 1, []
            scrapes[seen[series]][1].append(Sample(series, labels, float(match[3])))
            seen[series] += 1
    for line, samples in scrapes.values():
        for record in server_records(samples):
            for account in record.jsz.account_details if record.jsz else ():
                server = "" if record.server == UNNAMED else record.server
                place = {"server": server, "account": account.name, "account_id": account.id, "line": line}
                for stream in account.stream_detail:
                    yield Paste(stream, from_leader=False, lists_peers=False, **place)  # type: ignore[arg-type]
