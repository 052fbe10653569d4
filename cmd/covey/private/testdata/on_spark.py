"""Sums the squares below a million by their roots' remainders, with a shuffle. Tasks wait for the file "go"."""

import os
import time
from collections.abc import Iterable
from operator import add
from pathlib import Path

from pyspark import SparkContext

GATE = Path.cwd()


def squares(numbers: Iterable[int]) -> Iterable[tuple[int, int]]:
    with (GATE / "computing").open("a") as computing:
        print(os.environ["COVEY_NODE"], file=computing)
    while not (GATE / "go").exists():
        time.sleep(0.05)
    return ((n % 3, n * n) for n in numbers)


with SparkContext() as spark:
    totals = spark.range(10**6, numSlices=6).mapPartitions(squares).reduceByKey(add).collectAsMap()
    print(*(totals[remainder] for remainder in range(3)))
