"""Reading captures back, for the tests of their sources."""

import gzip
from pathlib import Path

from acklake.capture.saved.replies import read_snapshots
from acklake.facts.flatten import SNAPSHOT_FILE
from acklake.model.snapshot import ServerRecord


def read(*paths, cluster=None):
    """The captures in files and folders, as if they were named on the command line."""
    paths = list(map(Path, paths))
    files = [file for path in paths for file in (sorted(path.rglob("*")) if path.is_dir() else [path])]
    return list(read_snapshots([file for file in files if file.is_file()], cluster, named=set(paths)))


def records_of(capture):
    lines = gzip.decompress(capture.files[SNAPSHOT_FILE]).splitlines()
    return {record.server: record for record in map(ServerRecord.model_validate_json, lines)}


def streams_of(record):
    return {stream.name: stream for account in record.jsz.account_details for stream in account.stream_detail}


def last_sequences(capture, stream):
    """By server. A silent one has None."""
    records = records_of(capture).items()
    return {name: record.jsz and streams_of(record)[stream].state.last_seq for name, record in records}


def errors_of(capture):
    return [record.error for record in records_of(capture).values() if record.error]


def everything_stored(capture):
    return repr((capture.cluster, capture.rejects, [gzip.decompress(file) for file in capture.files.values()]))
