"""Sums the squares below a million by their roots' remainders. Tasks wait for the file "go"."""

import os
import time
from collections import Counter
from pathlib import Path

from distributed import Client

GATE = Path.cwd()
PARTS = 6


def sum_squares(numbers: range) -> Counter[int]:
    with (GATE / "computing").open("a") as computing:
        print(os.environ["COVEY_NODE"], file=computing)
    while not (GATE / "go").exists():
        time.sleep(0.05)
    totals = Counter[int]()
    for n in numbers:
        totals[n % 3] += n * n
    return totals


with Client() as client:
    parts = client.map(sum_squares, [range(first, 10**6, PARTS) for first in range(PARTS)])
    # One worker adds the parts up, so they travel between nodes.
    totals = client.submit(sum, parts, Counter[int]()).result()
    print(*(totals[remainder] for remainder in range(3)))
