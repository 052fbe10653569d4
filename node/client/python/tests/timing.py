"""Times calls and jobs on three loopback nodes beside Python's own start: `python3 tests/timing.py COVEY_BINARY`."""

import operator
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from cluster import Cluster, eventually
from covey import Client, Executor

ROUNDS, BATCH, AT_ONCE = 60, 150, 6
EMPTY = [sys.executable, "-c", "pass"]


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_parallel(pool: ThreadPoolExecutor, work: Callable[[], object]) -> None:
    list(pool.map(operator.call, [work] * BATCH))


def measure(client: Client, executor: Executor, pool: ThreadPoolExecutor) -> None:
    singles: dict[str, Callable[[], object]] = {
        "python3 -c pass": lambda: subprocess.run(EMPTY, check=True),
        "the same as a job": lambda: client.wait(client.submit(EMPTY)),
        "call of int": lambda: executor.submit(int).result(),
        "call of a lambda": lambda: executor.submit(lambda: None).result(),
    }
    # In turns, so that a change in the machine's load meets all alike.
    rounds = [[seconds(work) for work in singles.values()] for _ in range(ROUNDS)]
    for (name, work), times in zip(singles.items(), zip(*rounds, strict=True), strict=True):
        took = seconds(partial(in_parallel, pool, work))
        print(f"{name:20} median {statistics.median(times) * 1000:5.1f} ms, {BATCH / took:4.0f} a second")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, closing(Cluster(Path(sys.argv[1]), Path(folder))) as cluster:
        *_, node = (cluster.add(cpus=AT_ONCE // 3) for _ in range(3))
        eventually(lambda: all(member["voter"] for member in node.members()))
        client = Client(data_dir=node.data_dir)
        with Executor(client=client) as executor, ThreadPoolExecutor(AT_ONCE) as pool:
            measure(client, executor, pool)
    print(f"load {os.getloadavg()[0]:.1f} on {os.process_cpu_count()} cores")


if __name__ == "__main__":
    main()
