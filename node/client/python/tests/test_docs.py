import re
import subprocess
import sys

import pytest

from cluster import PATIENCE, REPOSITORY, Node
from covey import Client

SEARCH = REPOSITORY / "docs/examples/search.py"


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("where", ["master", "ordinary task", "outside"])
def test_search(node: Node, where: str) -> None:
    if where == "master":
        output = node.covey("run", "--app", SEARCH)
    elif where == "ordinary task":
        output = node.covey("run", SEARCH)
    else:
        output = subprocess.check_output([sys.executable, SEARCH], text=True, timeout=PATIENCE)
    *steps, best = (line.split() for line in output.splitlines())
    assert best == ["best", "3", "-2", "7.0"]

    known: set[tuple[int, int]] = set()
    for kind, x, y in ((step[0], int(step[1]), int(step[2])) for step in steps[1:]):
        if kind == "result":
            known.add((x, y))
        else:
            assert known & {(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)}, "an ask follows a neighbour's result"
    assert len(known) == len(steps) / 2


def test_manual(client: Client) -> None:
    examples = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/python.md").read_text("utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        assert subprocess.run([sys.executable, "-c", example], timeout=PATIENCE).returncode == 0, example
