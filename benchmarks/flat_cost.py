"""A run on one new capture after one day and after many, on S3. Also the lake's size and the dashboard.

The last day's 288 captures go through the pipeline. The days before are copies of its rows, moved back in time, with
the validations of a run per capture, and some incidents that have ended.
Run it from the checkout: python -m benchmarks.flat_cost [--days 10] [--streams 1000] [--no-pages]
"""

import argparse
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

from playwright.sync_api import sync_playwright

from acklake.lake import raw
from acklake.lake.head import read_head, write_head
from acklake.lake.lease import leased
from acklake.lake.schemas import schemas
from acklake.lake.spark.session import SMALL_INPUT_BYTES, start_spark
from acklake.lake.spark.transaction import COMPACT_EVERY, Change, Transaction
from acklake.lake.storage.location import open_storage
from acklake.settings import load_settings
from benchmarks.fleet import CAPTURES_PER_DAY, INTERVAL, SERVERS, Fleet
from benchmarks.measuring import acklake, timed
from benchmarks.request_counter import counting_proxy
from tests.support import browser
from tests.support.s3_server import KEYS, S3Server

RUNS, VIEWS, INCIDENTS_PER_DAY, MOST_RAW_DAYS = 3, 5, 20, 10
MOST_FILES = CAPTURES_PER_DAY // COMPACT_EVERY + COMPACT_EVERY  # those that runs have merged, and those still loose


def add_earlier_days(days: int) -> None:
    settings = load_settings()
    storage = open_storage(settings)
    for capture_id in raw.all_captures(storage):  # so that a listing of raw/ would cost what it should
        for back in range(1, min(days, MOST_RAW_DAYS)):
            storage.write(f"raw/{back}-{capture_id}/manifest.json", b"")
    spark = start_spark(settings, storage, input_bytes=SMALL_INPUT_BYTES)
    with leased(storage, 0, settings.lease_term_s) as lease:
        lake = Transaction(spark, storage, lease, read_head(storage))
        for name, schema in schemas().items():
            if "day" in schema.partition_by or name in ("captures", "findings", "validations", "incidents"):
                rows, each_day = lake.read(name), {"validations": CAPTURES_PER_DAY, "incidents": INCIDENTS_PER_DAY}
                if name == "incidents":
                    rows = rows.limit(1).withColumns(
                        {"resolved_at": rows["last_seen_at"], "ended_by": rows["shown_by"]}
                    )
                if name == "validations":  # those of one run
                    rows = rows.join(rows.select("validation_id").limit(1), "validation_id")
                copies = rows.selectExpr("*", f"explode(sequence(1, {days - 1})) AS back")
                copies = copies.selectExpr("*", f"explode(sequence(1, {each_day.get(name, 1)})) AS copy")
                copies = copies.selectExpr(*(_moved_back(c.name, c.type) for c in schema.columns))
                # A file a day, as maintenance would have left them.
                lake.write({name: Change(copies.repartition("day") if schema.partition_by else copies)})
        lake.commit()


def split_last_day() -> None:
    """Leave a day of rows as it lies just before a maintenance: in the most files, each for a span of time."""
    settings = load_settings()
    storage = open_storage(settings)
    spark = start_spark(settings, storage, input_bytes=SMALL_INPUT_BYTES)
    last_day = f"day = '{datetime.now(UTC) - timedelta(hours=12):%F}'"
    with leased(storage, 0, settings.lease_term_s) as lease:
        lake = Transaction(spark, storage, lease, read_head(storage))
        for name in ("replica_sequences", "stream_health", "server_states"):
            rows = lake.read(name).where(last_day).repartitionByRange(MOST_FILES, "observed_at")
            lake.write({name: Change(rows, last_day)})
        lake.commit()


def _moved_back(column: str, kind: str) -> str:
    if kind in ("timestamp", "date"):
        return f"CAST(`{column}` - make_dt_interval(back) AS {kind}) AS `{column}`"
    is_an_id = column in ("capture_id", "validation_id", "incident_id")
    return f"concat(back, '-', copy, '-', {column}) AS {column}" if is_an_id else f"`{column}`"


def page_times(lake: str, folder: Path) -> None:
    """Views share their answers until the next run, so each page is opened as if one had just ended, and then again."""
    storage = open_storage(load_settings())
    with browser.serving(lake, folder) as url, sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=browser.QUIET).new_page()
        tab.set_default_timeout(120_000)

        def load_s(page: str) -> float:
            start = time.monotonic()
            browser.visit(tab, f"{url}/{page}")
            return time.monotonic() - start

        views = defaultdict(list)
        for _ in range(VIEWS + 1):
            for page in browser.PAGES:
                write_head(storage, read_head(storage).model_copy(update={"committed_at": datetime.now(UTC)}))
                views[page].append((load_s(page), load_s(page)))
    medians = {page: list(map(statistics.median, zip(*pairs[1:], strict=True))) for page, pairs in views.items()}
    for page, (first, again) in medians.items():
        ratios = f"{first / medians['sql'][0]:.2f} and {again / medians['sql'][1]:.2f} x the SQL page"
        print(f"page /{page}: {first:.2f} s after a run and {again:.2f} s again, {ratios}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=10)
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--pages", action=argparse.BooleanOptionalAction, default=True)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, S3Server(Path(folder, "s3")) as s3:
        lake = s3.new_lake()
        os.environ.update(KEYS, AWS_ENDPOINT_URL=s3.endpoint, AWS_EC2_METADATA_DISABLED="true", ACKLAKE_LAKE=lake)
        os.environ.update(AWS_DEFAULT_REGION="us-east-1", ACKLAKE_RETENTION_VACUUM_HOURS="0")
        storage = open_storage(load_settings())
        fleet, numbers = Fleet(given.streams, start=datetime.now(UTC) - (CAPTURES_PER_DAY + 12) * INTERVAL), count()

        def stored_bytes(prefix: str) -> int:
            pages = s3.client.get_paginator("list_objects_v2").paginate(
                Bucket="lakes", Prefix=f"{lake.rpartition('/')[2]}/{prefix}/"
            )
            return sum(item["Size"] for page in pages for item in page["Contents"])

        def cycle(label: str) -> tuple[float, int]:
            seconds: list[float] = []
            with counting_proxy(s3.ports["s3"]) as (endpoint, requests):
                for _ in range(RUNS):
                    raw.land(storage, fleet.capture(next(numbers)))
                    seconds.append(acklake("run", variables={"AWS_ENDPOINT_URL": endpoint})[0])
            each = Counter({kind: total // RUNS for kind, total in sorted(requests.items())})
            print(f"{label}: {[round(s, 1) for s in seconds]} s, {each.total()} requests {dict(each)}", flush=True)
            return statistics.median(seconds), each.total()

        for _ in range(CAPTURES_PER_DAY):
            raw.land(storage, fleet.capture(next(numbers)))
        print(f"a day's captures in one run: {acklake('run')[0]:.0f} s", flush=True)
        acklake("maintain")
        sizes = (f"{stored_bytes(part) / (given.streams * len(SERVERS)):,.0f} in {part}/" for part in ("raw", "tables"))
        print(f"bytes per replica and day: {', '.join(sizes)}", flush=True)
        first = cycle("after 1 day")
        timed(
            sys.executable, "-c", f"from benchmarks.flat_cost import add_earlier_days; add_earlier_days({given.days})"
        )
        print(f"maintenance of {given.days} days: {acklake('maintain')[0]:.0f} s", flush=True)
        last = cycle(f"after {given.days} days")
        print(f"{last[0] / first[0]:.2f} x the time, {last[1] / first[1]:.2f} x the requests", flush=True)
        if not given.pages:
            return
        print("after maintenance:")
        page_times(lake, Path(folder))
        timed(sys.executable, "-c", "from benchmarks.flat_cost import split_last_day; split_last_day()")
        print("before maintenance:")
        page_times(lake, Path(folder))


if __name__ == "__main__":
    main()
