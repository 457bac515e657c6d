"""Wall time of `run` on one small capture against a default PySpark script, and of the quick commands.

Run it from the checkout: python -m benchmarks.fixed_cost
"""

import json
import statistics
import tempfile
from pathlib import Path

from benchmarks.measuring import acklake, baseline_s
from tests.support import damage
from tests.support.nats_cluster import NatsCluster

PAIRS = 3


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, NatsCluster(Path(folder, "nats")) as cluster:
        damage.fill_blocks(cluster, "ORDERS")
        variables = {"ACKLAKE_LAKE": str(Path(folder, "lake"))}

        def run() -> float:
            acklake("collect", *cluster.monitoring_urls, variables=variables)
            return acklake("run", variables=variables)[0]

        for warm_up in (run, run, baseline_s):  # the class archive, and the lake's first checkpoint
            warm_up()
        pairs = [(baseline_s(), run()) for _ in range(PAIRS)]
        baseline, ours = map(statistics.median, zip(*pairs, strict=True))
        print(f"baseline {baseline:.1f} s, run {ours:.1f} s: {ours / baseline:.2f} x")

        query = ("sql", "SELECT incident_id FROM incidents", "--format", "json")
        incident = json.loads(acklake(*query, variables=variables)[1])[0]["incident_id"]
        for command in (("--help",), ("run",), query, ("explain", incident)):
            seconds = statistics.median(acklake(*command, variables=variables)[0] for _ in range(PAIRS))
            print(f"{'run with nothing new' if command == ('run',) else command[0]} {seconds:.2f} s")


if __name__ == "__main__":
    main()
