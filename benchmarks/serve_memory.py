"""The memory of `acklake serve` over time, at its shipped settings, with 100 three-replica streams that all move.

Run it from the checkout: python -m benchmarks.serve_memory
"""

import argparse
import tempfile
from pathlib import Path

import psutil

from benchmarks.watch_cost import fill, keep_all_moving
from tests.support.nats_cluster import NatsCluster
from tests.support.serving import Serve

STREAMS, EVERY_MINUTES = 100, 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60)
    minutes = parser.parse_args().minutes
    with tempfile.TemporaryDirectory() as folder, NatsCluster(Path(folder, "nats")) as cluster:
        cluster.run(lambda connection: fill(connection, STREAMS, 3))
        with Serve(Path(folder), *cluster.monitoring_urls) as serve:
            process = psutil.Process(serve.process.pid)
            for minute in range(EVERY_MINUTES, minutes + 1, EVERY_MINUTES):
                keep_all_moving(cluster, STREAMS, 60 * EVERY_MINUTES)
                serve.get("metrics")
                runs = sum(message.startswith("Captures added") for message in serve.messages)
                held = f"{process.memory_info().rss / 1e6:.0f} MB, {process.num_fds()} open files"
                print(f"minute {minute}: {held}, after {runs} runs on Spark", flush=True)
            serve.stop()
            print(f"failed tasks: {sum('failed' in message for message in serve.messages)}")


if __name__ == "__main__":
    main()
