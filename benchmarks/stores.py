"""Speed and memory of reading store folders, which a real server fills first.

Run it from the checkout: python -m benchmarks.stores
"""

import argparse
import asyncio
import json
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import nats

from acklake.capture.stores.folders import read_stores
from acklake.drill.lab.ports import free_port

# The stream's name, the bytes of each payload, and the compression.
CASES = (
    ("SMALL", 128, "none"),
    ("MEDIUM", 1024, "none"),
    ("LARGE", 65_536, "none"),
    ("HUGE", 1_000_000, "none"),
    ("ONE_PER_BLOCK", 8_000_000, "none"),
    ("PACKED", 1024, "s2"),
)


def payloads(size: int) -> list[bytes]:
    """JSON text, so that it compresses as messages do."""
    chance = random.Random(size)

    def order() -> str:
        return json.dumps({"order": chance.randrange(10**9), "state": "paid", "cents": chance.randrange(10**5)})

    count = max(1, 2_000_000 // size)
    return ["".join(order() for _ in range(size // 40 + 1)).encode()[:size] for _ in range(count)]


async def fill(port: int, megabytes: int) -> None:
    connection = await nats.connect(f"nats://127.0.0.1:{port}", pending_size=32 << 20, reconnect_time_wait=1)
    for name, size, compression in CASES:
        config = {"name": name, "subjects": [name], "compression": compression}
        await connection.request(f"$JS.API.STREAM.CREATE.{name}", json.dumps(config).encode(), timeout=30)
        texts = payloads(size)
        count = megabytes * 10**6 // size
        for number in range(1, count + 1):
            text = texts[number % len(texts)]
            # Waiting for an acknowledgement now and then keeps the server from dropping any.
            if number == count or number % min(len(texts), 2000) == 0:
                await connection.request(name, text, timeout=60)
            else:
                await connection.publish(name, text)
    await connection.close()


def make_store(folder: Path, megabytes: int) -> None:
    port = free_port()
    config = folder / "server.conf"
    config.write_text(f'listen: 127.0.0.1:{port}\nmax_payload: 8MB\njetstream {{ store_dir: "{folder}" }}\n')
    server = shutil.which("nats-server") or shutil.which("nats-server", path=".tools/bin")
    if server is None:
        sys.exit("nats-server is not installed: run `make servers`.")
    with subprocess.Popen([server, "-c", config], stderr=subprocess.PIPE, text=True) as process:
        try:
            if not any("Server is ready" in line for line in process.stderr or ()):
                sys.exit("nats-server did not start.")
            asyncio.run(fill(port, megabytes))
        finally:
            process.terminate()
            process.communicate()


def read(stream: Path) -> tuple[float, float, float]:
    """CPU seconds, and the process's peak MB before and after."""
    before = peak_megabytes()
    start = time.process_time()
    (capture,) = read_stores([stream], None, given=[stream], unpacked={})
    if capture.rejects:
        sys.exit(capture.rejects[0].reason)
    return time.process_time() - start, before, peak_megabytes()


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=40, help="of payload in each stream")
    megabytes = parser.parse_args().megabytes
    # A process for each step, so that each has a peak of its own.
    pool = ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, pool:
        pool.submit(make_store, Path(folder), megabytes).result()
        for name, size, compression in CASES:
            stream = Path(folder, "jetstream", "$G", "streams", name)
            on_disk = sum(path.stat().st_size for path in stream.glob("msgs/*.blk")) / 1e6
            cpu_s, before, after = pool.submit(read, stream).result()
            print(
                f"{size:>9,} B {compression:4}  {on_disk:5.0f} MB of blocks  {on_disk / cpu_s:6.1f} MB per CPU s  "
                f"{megabytes * 10**6 // size / cpu_s:9,.0f} messages per CPU s  "
                f"peak {after:4.0f} MB ({before:.0f} before reading)"
            )


if __name__ == "__main__":
    main()
