"""Real nodes on loopback."""

import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[4]
PATIENCE = 30
"""The seconds after which a test stops waiting for what should come."""


def eventually[T](condition: Callable[[], T | None]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


class Node:
    def __init__(self, binary: Path, data_dir: Path) -> None:
        self.binary, self.data_dir, self.name = binary, data_dir, data_dir.name

    def covey(self, *words: str | Path, stdin: str = "") -> str:
        command = [self.binary, "--data-dir", self.data_dir, *words]
        return subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True, check=True, timeout=60).stdout

    def start(self, *flags: str) -> None:
        with self.data_dir.with_suffix(".log").open("ab") as log:
            command: list[str | Path] = [self.binary, "up", "--data-dir", self.data_dir, *flags]
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        eventually(lambda: (self.data_dir / "covey.sock").exists() and self._is_up())

    def kill(self) -> None:
        """Leaves its containers running."""
        self.process.kill()
        self.process.wait()

    def down(self) -> None:
        self.covey("down")
        self.process.wait(PATIENCE)

    def members(self) -> list[dict[str, Any]]:
        return list(json.loads(self.covey("nodes", "--json")))

    def address(self) -> str:
        return str(next(member["address"] for member in self.members() if member["name"] == self.name))

    def _is_up(self) -> bool:
        assert self.process.poll() is None, self.data_dir.with_suffix(".log").read_text()
        try:
            return any(member["name"] == self.name and member["state"] == "ready" for member in self.members())
        except subprocess.CalledProcessError:
            return False


class Cluster:
    def __init__(self, binary: Path, folder: Path) -> None:
        self._binary, self._folder = binary, folder
        self.nodes: list[Node] = []

    def add(self, cpus: int = 4) -> Node:
        joining = ["--join", self.nodes[0].covey("invite").strip()] if self.nodes else []
        node = Node(self._binary, self._folder / f"n{len(self.nodes) + 1}")
        self.nodes.append(node)
        node.start("--name", node.name, "--listen", "127.0.0.1:0", "--cpus", str(cpus), *joining)
        return node

    def close(self) -> None:
        for node in self.nodes:
            if node.process.poll() is None:
                node.down()
