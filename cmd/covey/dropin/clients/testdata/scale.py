"""Scales a dask-jobqueue cluster of the given class up and down, and sums squares at each size."""

import os
import subprocess
import sys
import time

import dask_jobqueue
from distributed import Client

# Each job takes a whole node. SGECluster asks for nothing by itself.
OPTIONS = {"SGECluster": {"job_extra_directives": ["-pe smp 2"], "resource_spec": "h_vmem=1G"}, "PBSCluster": {}}


def sum_squares(numbers: range) -> tuple[str, int]:
    return os.environ["COVEY_NODE"], sum(n * n for n in numbers)


def compute(client: Client) -> tuple[list[str], int]:
    """Gives each worker a part, and returns their nodes and the sum."""
    workers = list(client.nthreads())
    parts = [
        client.submit(sum_squares, range(first, 10**6, len(workers)), workers=worker)
        for first, worker in enumerate(workers)
    ]
    nodes, sums = zip(*client.gather(parts), strict=True)
    return sorted(nodes), sum(sums)


def jobs() -> str:
    """Returns the states that qstat gives in the cluster's default dialect, which is Grid Engine's."""
    listing = subprocess.check_output(["qstat"], text=True)
    return " ".join(sorted(line.split()[4] for line in listing.splitlines()[2:]))


kind = sys.argv[1]
with (
    getattr(dask_jobqueue, kind)(
        cores=2, processes=1, memory="2GB", interface="eth0", log_directory="logs", **OPTIONS[kind]
    ) as cluster,
    Client(cluster) as client,
):
    # The fourth job finds no room, so only qdel can end it.
    cluster.scale(jobs=4)
    client.wait_for_workers(3, timeout=90)
    nodes, total = compute(client)
    print(f"jobs {jobs()} on {' '.join(nodes)}: {total}")

    cluster.scale(jobs=1)
    while jobs() != "r" or len(client.nthreads()) != 1:
        time.sleep(0.1)
    nodes, total = compute(client)
    print(f"{len(nodes)} worker: {total}")
