"""Which metrics a server has, whatever their prefix, and the queries that ask for them."""

import re
from collections.abc import Sequence

from acklake.capture.prometheus.series import NO_STREAM_SERIES, figure_of
from acklake.errors import AcklakeError

STREAM_COUNT = "server_total_streams"
START_MS, START_NS = "varz_start", "core_start_time"
VERSIONS = {"varz_version": "value", "core_info": "server_version"}  # and the label that holds it
SYNC_INTERVAL = "varz_jetstream_config_sync_interval"
_OF_SERVERS = (STREAM_COUNT, START_MS, START_NS, *VERSIONS, SYNC_INTERVAL)
# The exporters' own labels. Any other tells who scraped the series, and where.
OWN_LABEL = re.compile(
    r"(exported_)?(server_(id|name|cluster|version)|cluster(_name)?|domain|(is_)?(meta|stream|consumer)_leader"
    r"|account(_name|_id)?|stream(_name)?|(stream_)?raft_group|consumer_(name|desc)|(stream|consumer)_meta_\w+)"
    r"|__name__|value"
)
_OF_STREAMS = re.compile(r"(exported_)?((is_)?(account|stream|consumer)\w*|raft_group)")
_MATCHER = re.compile(
    r"""\s*([a-zA-Z_]\w*)\s*(=~|!~|!=|=)\s*("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[\w.:/-]+)\s*(?:,|$)"""
)

Matchers = Sequence[tuple[str, str]]  # each label, and its condition in PromQL


def parse_selector(text: str) -> Matchers:
    """As in PromQL. The braces may be left out, and the quotes that a shell has taken off."""
    rest, matchers = text.strip().removeprefix("{").removesuffix("}"), []
    while rest.strip():
        if not (match := _MATCHER.match(rest)):
            raise AcklakeError("""--selector is no list of labels. Write it like 'namespace="prod",job=~"nats.*"'.""")
        label, operator, value = match.groups()
        matchers.append((label, label + operator + (value if value[0] in "\"'" else f'"{value}"')))
        rest = rest[match.end() :]
    return matchers


def server_figure(metric: str) -> str | None:
    return next((figure for figure in _OF_SERVERS if f"_{metric}".endswith(f"_{figure}")), None)


def selectors(names: Sequence[str], matchers: Matchers) -> list[str]:
    """One for each metric, so that no query is larger than it must be."""
    names = [name for name in names if re.fullmatch(r"[a-zA-Z_]\w*", name, re.ASCII)]  # a rule's result has a colon
    if not any(figure_of(name) == "stream_last_seq" for name in names):
        is_scraped = any(server_figure(name) or name.startswith(("gnatsd_", "jetstream_", "nats_")) for name in names)
        found = "series of NATS, but none of single streams" if is_scraped else "no series of NATS in that time"
        raise AcklakeError(f"The server has {found}. To get them, {NO_STREAM_SERIES}.")
    return [
        f"{name}{{{','.join(condition for label, condition in matchers if _has_label(name, label))}}}"
        for name in sorted(names)
        if figure_of(name) or server_figure(name)
    ]


def _has_label(metric: str, label: str) -> bool:
    """A process's series have few of the exporter's labels. Those of other servers are passed over later."""
    if figure_of(metric) or not OWN_LABEL.fullmatch(label):
        return True
    return server_figure(metric) == STREAM_COUNT and not _OF_STREAMS.fullmatch(label)
