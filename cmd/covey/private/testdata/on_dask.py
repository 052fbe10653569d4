"""Sums the squares below a million by their roots' remainders. Tasks wait for the file "go"."""

import os
import time
from pathlib import Path

import dask.bag
from distributed import Client

gate = Path.cwd()


def squares(numbers):
    with (gate / "computing").open("a") as computing:
        print(os.environ["COVEY_NODE"], file=computing)
    while not (gate / "go").exists():
        time.sleep(0.05)
    return [(n % 3, n * n) for n in numbers]


with Client() as client:
    pairs = dask.bag.range(10**6, npartitions=10).map_partitions(squares)
    totals = pairs.foldby(0, lambda total, pair: total + pair[1], 0, lambda a, b: a + b, 0)
    print(*(total for _, total in sorted(totals.compute())))
