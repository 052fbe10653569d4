"""Sums the squares below a million by their roots' remainders, with a shuffle. Tasks wait for the file "go"."""

import os
import time
from operator import add
from pathlib import Path

from pyspark import SparkContext

gate = Path.cwd()


def squares(numbers):
    with (gate / "computing").open("a") as computing:
        print(os.environ["COVEY_NODE"], file=computing)
    while not (gate / "go").exists():
        time.sleep(0.05)
    return ((n % 3, n * n) for n in numbers)


with SparkContext() as spark:
    print(*(total for _, total in sorted(spark.range(10**6, numSlices=6).mapPartitions(squares).reduceByKey(add).collect())))
