"""Backfills and judges 100 three-replica streams that were scraped every 15 s: a quarter of the days, then all.

Run it from the checkout: python -m benchmarks.backfill [--days 30] [--streams 100]
"""

import argparse
import json
import re
import sys
import tempfile
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from benchmarks.measuring import acklake, adopt_orphans, measured
from benchmarks.memory import peak_megabytes

START_S, EVERY_S = 1_767_225_600, 15
SERVERS = ("n1", "n2", "n3")
CUT_AT_S, DOWN_S, LOST_S = 4000, 45, 90  # one power cut, which new writes cover before the next regular capture
FIGURES = ("first_seq", "last_seq", "total_messages", "total_bytes", "subject_count", "limit_messages", "limit_bytes")
NAMES = ["nats_varz_start", "nats_server_total_streams", *(f"nats_stream_{figure}" for figure in FIGURES)]
CRITICAL = "SELECT rule, count(*) AS found FROM incidents WHERE severity = 'critical' GROUP BY rule"


def series(name: str, streams: int, after_s: float, until_s: float) -> list[str]:
    """All streams have the same figures, which keeps this stand-in for Prometheus cheap and acklake's work the same."""
    found = []
    for number, server in enumerate(SERVERS):
        seconds = np.arange(max(0, int(after_s - START_S) // EVERY_S * EVERY_S), until_s - START_S, EVERY_S, dtype=int)
        seconds += 1 + 5 * number
        seconds = seconds[(seconds < CUT_AT_S) | (seconds > CUT_AT_S + DOWN_S)]
        is_after = seconds > CUT_AT_S
        last = 10 * (seconds - is_after * (DOWN_S + LOST_S))
        figures = {
            "last_seq": last,
            "total_messages": last,
            "total_bytes": 90 * last,
            "first_seq": 1,
            "subject_count": 1,
        }
        figures |= {"start": 1000 * (START_S + is_after * (CUT_AT_S + DOWN_S)), "total_streams": streams}
        values = next((value for figure, value in figures.items() if name.endswith(figure)), -1) + 0 * seconds
        samples = ",".join(f'[{START_S + second},"{value}"]' for second, value in zip(seconds, values, strict=True))
        labels = {"__name__": name, "job": "nats", "instance": f"{server}:7777", "server_id": "http://localhost:8222"}
        if "varz" not in name:
            labels |= {"cluster": "prod", "server_name": server, "meta_leader": "n1", "is_meta_leader": "false"}
        of_streams = [
            {"account": "APP", "account_id": "APP", "account_name": "APP", "stream_name": f"S{each}"}
            | {"stream_leader": SERVERS[each % 3], "stream_raft_group": f"S-R3F-{each:08}"}
            for each in range(streams)
        ]
        for more in of_streams if name.startswith("nats_stream_") else [{}]:
            found.append(f'{{"metric":{json.dumps(labels | more)},"values":[{samples}]}}')
    return found


def serve(streams: int) -> str:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            query, data = dict(parse_qsl(urlsplit(self.path).query)), json.dumps(NAMES)
            if asked := re.fullmatch(r"(\w+)\{\}\[(\d+)ms\]", query.get("query", "")):
                until_s = float(query["time"])
                data = f'{{"result":[{",".join(series(asked[1], streams, until_s - int(asked[2]) / 1000, until_s))}]}}'
            self.send_response(200)
            self.end_headers()
            self.wfile.write(f'{{"status":"success","data":{data}}}'.encode())

        def log_message(self, *_: object) -> None:
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


def cost_of(*arguments: str) -> tuple[float, float]:
    """CPU seconds, and the most resident megabytes that the command and its JVM had together."""
    with measured() as cost:
        peak = peak_megabytes(*arguments)
    return cost.cpu_s, peak


def measure(url: str, days: float, streams: int) -> dict[str, tuple[float, float]]:
    since, until = (datetime.fromtimestamp(START_S + each, UTC).isoformat() for each in (0, days * 86400))
    with tempfile.TemporaryDirectory() as lake:
        costs = {"backfill": cost_of("backfill", url, "--since", since, "--until", until, "--lake", lake)}
        captures = len(list(Path(lake, "inbox").iterdir()))
        costs["run"] = cost_of("run", "--lake", lake)
        found = json.loads(acklake("sql", CRITICAL, "--lake", lake, "--format", "json")[1])
    if found != [{"rule": "sequence_regression", "found": streams}]:
        sys.exit(f"Each stream lost messages once, and the critical incidents are {found}.")
    for step, (cpu_s, megabytes) in costs.items():
        print(f"{days:5g} days, {captures:6,} captures, {step:8} {cpu_s:7.1f} CPU s {megabytes:6,.0f} MB", flush=True)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=float, default=30)
    parser.add_argument("--streams", type=int, default=100)
    given = parser.parse_args()
    adopt_orphans()
    url = serve(given.streams)
    short, long = (measure(url, days, given.streams) for days in (given.days / 4, given.days))
    for step in long:
        time_ratio, memory_ratio = (more / less for more, less in zip(long[step], short[step], strict=True))
        print(f"4 x the days: {step} takes {time_ratio:.2f} x the time and {memory_ratio:.2f} x the memory")


if __name__ == "__main__":
    main()
