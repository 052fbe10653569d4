import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import pytest

from cluster import REPOSITORY, Cluster, Node
from covey import Client


@pytest.fixture(scope="session", autouse=True)
def binary(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Path]:
    """Also keeps every test from a real cluster, and has jobs find this Python."""
    folder = tmp_path_factory.mktemp("bin")
    if given := os.environ.get("COVEY_TEST_BINARY"):
        (folder / "covey").symlink_to(Path(given).resolve())
    else:
        subprocess.run(["go", "build", "-o", folder / "covey", "./cmd/covey"], cwd=REPOSITORY, check=True)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("COVEY_")]:
            patch.delenv(name)
        patch.setenv("COVEY_DIR", str(folder / "no-node"))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield folder / "covey"


@pytest.fixture(scope="session")
def node(binary: Path) -> Iterator[Node]:
    """A cluster of one node with 4 CPUs, for the tests that do it no harm."""
    with tempfile.TemporaryDirectory() as folder, closing(Cluster(binary, Path(folder))) as cluster:
        yield cluster.add()


@pytest.fixture
def cluster(binary: Path) -> Iterator[Cluster]:
    """A test's own, with no node yet. Its folder is not under tmp_path, which is too long for a socket."""
    with tempfile.TemporaryDirectory() as folder, closing(Cluster(binary, Path(folder))) as cluster:
        yield cluster


@pytest.fixture
def client(node: Node, monkeypatch: pytest.MonkeyPatch) -> Iterator[Client]:
    """Also points the environment at the shared node."""
    monkeypatch.setenv("COVEY_DIR", str(node.data_dir))
    with Client() as client:
        yield client


@pytest.fixture
def remote(node: Node) -> Iterator[Client]:
    with Client(address=node.address(), token=node.covey("token", "create")) as client:
        yield client


@pytest.fixture(autouse=True)
def _run_in_own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
