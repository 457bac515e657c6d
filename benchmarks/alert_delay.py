"""How long after a power cut the alert is in the mailbox, in the deployment of `make stack` with its DAGs all on.

Run it from the checkout, as root: python -m benchmarks.alert_delay
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from acklake.drill.lab.disks import require_disks
from infra.stack import Stack, running_stack
from tests.support.power_cuts import PER_SECOND, Publishers, cluster_on_disks
from tests.support.processes import wait_for

PATIENCE_S = 900
QUIET_S = 20


def wait_until_idle(stack: Stack) -> None:
    def is_idle() -> bool:
        runs = stack.airflow.runs("acklake_processing")
        time.sleep(QUIET_S)
        return bool(runs) and runs[-1][1] == "success" and runs == stack.airflow.runs("acklake_processing")

    wait_for(is_idle, "processing to rest", PATIENCE_S)


def is_told(stack: Stack, stream: str) -> bool:
    texts = (message.get_body(("plain",)).get_content() for message in stack.mail.messages())
    return any(f"{stream} lost at least" in " ".join(text.split()) for text in texts)


def delay_s(stack: Stack, cut_power: Callable[..., None], stream: str) -> float:
    """From the moment that the servers are started again."""
    cluster = stack.nats
    with Publishers(cluster, [stream]) as publishers:
        publishers.wait_for_acks(PER_SECOND)
        for disk in cluster.disks.values():
            disk.sync()
        publishers.wait_for_acks(5 * PER_SECOND)
        cut_power(*cluster.nodes)
        returned = time.monotonic()
        cluster.start(*cluster.nodes, wait=False)
        while not is_told(stack, stream):
            if time.monotonic() - returned > PATIENCE_S:
                raise TimeoutError(f"No alert names {stream}: {stack.mail.subjects()}")
            time.sleep(1)
        return time.monotonic() - returned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuts", type=int, default=3)
    streams = [f"ORDERS{number}" for number in range(parser.parse_args().cuts)]
    require_disks()
    with (
        tempfile.TemporaryDirectory() as folder,
        cluster_on_disks(Path(folder, "nats")) as (cluster, cut_power),
        running_stack(Path(folder), cluster) as stack,
    ):
        for stream in streams:
            cluster.create_stream(stream)
        stack.start_dags()
        for stream in streams:
            wait_until_idle(stack)
            print(f"{stream}: the alert came {delay_s(stack, cut_power, stream):.0f} s after the return", flush=True)


if __name__ == "__main__":
    main()
