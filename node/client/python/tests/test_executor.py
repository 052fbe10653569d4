import gc
import importlib
import os
import signal
import subprocess
import sys
import threading
import time
import venv
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, wait
from pathlib import Path
from typing import Any

import cloudpickle
import pytest

from cluster import PATIENCE, Cluster, eventually
from covey import AskRefused, Client, ContainerFailed, CoveyError, Executor, Master, Unreachable
from covey.executor import ExecutorOptions

# The nodes can then run this module's functions without importing pytest.
cloudpickle.register_pickle_by_value(sys.modules[__name__])


def hold_until(gate: str) -> str:
    Path(f"{gate}.waiting").write_text("{COVEY_JOB}.{COVEY_TASK}".format_map(os.environ))
    while not Path(gate).exists():
        time.sleep(0.01)
    return os.environ["COVEY_NODE"]


def start_holding(executor: Executor, gate: str = "gate") -> tuple[Future[str], str]:
    """Returns a call that runs until the file `gate` exists, and its container."""
    future, sign = executor.submit(hold_until, gate), Path(f"{gate}.waiting")
    return future, eventually(lambda: sign.read_text() if sign.exists() else None)


@pytest.fixture
def executor(client: Client) -> Iterator[Executor]:
    with Executor() as executor:
        yield executor


def test_results_and_prints_stay_apart(executor: Executor, client: Client) -> None:
    def noisy(size: int, *, fill: bytes) -> bytes:
        print("from print")
        os.write(1, b"from the descriptor\n")
        subprocess.run(["echo", "from a child"], check=True)
        return fill * size

    assert executor.submit(noisy, 3_000_000, fill=b"\xff\n").result(PATIENCE) == b"\xff\n" * 3_000_000
    stderr = b"".join(piece.data for piece in client.logs(executor.job) if piece.stream == "stderr")
    assert stderr == b"from print\nfrom the descriptor\nfrom a child\n"


def test_an_importable_module(client: Client, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "own_module.py").write_text("def where(): return __file__")
    monkeypatch.syspath_prepend(tmp_path)
    where = importlib.import_module("own_module").where
    with Executor() as executor:
        assert executor.submit(where).result(PATIENCE) == where()


def test_a_remote_client_and_a_bare_python(remote: Client, tmp_path: Path) -> None:
    venv.create(tmp_path / "bare env", symlinks=True)
    with Executor(client=remote, python=str(tmp_path / "bare env/bin/python")) as executor:
        prefix, folder = executor.submit(lambda: (Path(sys.prefix), Path.cwd())).result(PATIENCE)
    assert prefix == tmp_path / "bare env"
    assert folder != tmp_path
    assert remote.job(executor.job).state == "succeeded"


def test_an_exception_brings_its_traceback(executor: Executor) -> None:
    def divide() -> float:
        return 1 / 0

    error = executor.submit(divide).exception(PATIENCE)
    assert isinstance(error, ZeroDivisionError)
    assert f"in container {executor.job}." in str(error.__cause__)
    assert f"line {divide.__code__.co_firstlineno + 1}, in divide" in str(error.__cause__)
    assert isinstance(executor.submit(sys.exit, 3).exception(PATIENCE), SystemExit)


def test_what_cannot_travel_fails_only_its_call(executor: Executor) -> None:
    class Picky(Exception):
        def __init__(self, first: str, second: str) -> None:
            super().__init__(first + second)

    def throw(make: Callable[[], Exception]) -> None:
        raise make()

    failures: dict[str, Future[Any]] = {
        "room for": executor.submit(len, bytes(1 << 20)),
        "cannot pickle '_thread.lock'": executor.submit(id, threading.Lock()),
        "cannot pickle 'generator'": executor.submit(lambda: (each for each in "result")),
        "cannot be sent": executor.submit(throw, lambda: ValueError(threading.Lock())),
        "cannot be rebuilt": executor.submit(throw, lambda: Picky("a", "b")),
    }
    for words, future in failures.items():
        assert words in str(future.exception(PATIENCE))
    assert executor.submit(len, os.urandom(1_000_000)).result(PATIENCE) == 1_000_000


def test_a_crash_is_explained(executor: Executor) -> None:
    def crash() -> None:
        print("last words")
        os.kill(os.getpid(), signal.SIGKILL)

    with pytest.raises(ContainerFailed, match=r"SIGKILL.*\nlast words"):
        executor.submit(crash).result(PATIENCE)
    with pytest.raises(ContainerFailed, match="exited before the call had returned"):
        executor.submit(os._exit, 0).result(PATIENCE)

    def hoard() -> None:
        kept = b"x" * (256 << 20)
        time.sleep(600 + len(kept))

    with Executor(memory="64M") as small, pytest.raises(ContainerFailed, match="out of memory") as caught:
        small.submit(hoard).result(PATIENCE)
    assert caught.value.completion.cause == "out of memory"


def test_a_missing_python_is_explained(client: Client) -> None:
    with Executor(python="no-such-python") as executor, pytest.raises(ContainerFailed, match="no-such-python"):
        executor.submit(int).result(PATIENCE)


def test_another_version_of_python_is_explained(client: Client, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("covey.dispatcher.COMMAND", ["call", "3.99"])
    with Executor() as executor, pytest.raises(ContainerFailed, match=r"the call was made by 3\.99"):
        executor.submit(int).result(PATIENCE)


def test_sizes(client: Client) -> None:
    with Executor(cpus=2) as large, Executor(cpus=1000) as huge:
        assert large.submit(os.getenv, "COVEY_CPUS").result(PATIENCE) == "2"
        for _ in range(2):
            assert isinstance(huge.submit(int).exception(PATIENCE), AskRefused)


def test_a_call_may_use_the_cluster_itself(executor: Executor) -> None:
    def nest() -> tuple[int, bytes]:
        with Executor() as inner, Client() as client:
            return inner.submit(lambda: 42).result(), client.stdout(client.wait(client.submit(["echo", "hi"])).id)

    assert executor.submit(nest).result(PATIENCE) == (42, b"hi\n")


def test_a_call_is_no_master(executor: Executor) -> None:
    error = executor.submit(Master.attach).exception(PATIENCE)
    assert isinstance(error, CoveyError)
    assert (error.code, str(error).split(";")[0]) == ("invalid", "this is no master")


def test_only_what_needs_cloudpickle_imports_it(executor: Executor) -> None:
    def run(expression: str) -> Any:
        return executor.submit(eval, expression, {}).result(PATIENCE)

    assert run("'cloud' + 'pickle' in __import__('sys').modules") is False
    assert run("lambda: 42")() == 42
    assert executor.submit(lambda: sys.get_lazy_imports()).result(PATIENCE) == "normal"


def test_a_function_may_use_a_lazy_import(executor: Executor) -> None:
    program: dict[str, Any] = {"__name__": "__main__"}
    exec("lazy import colorsys\ndef black(): return colorsys.rgb_to_hsv(0, 0, 0)", program)
    assert executor.submit(program["black"]).result(PATIENCE) == (0, 0, 0)


def test_a_buffered_map_is_lazy_and_outlives_its_executors_name(client: Client) -> None:
    numbers = iter(range(7))
    results = Executor().map(abs, numbers, chunksize=2, buffersize=1)
    gc.collect()
    assert next(numbers) == 2
    assert list(results) == [0, 1, 3, 4, 5, 6]


def test_map(executor: Executor) -> None:
    assert list(executor.map(pow, range(9), [2] * 8)) == [n * n for n in range(8)]
    tasks = list(executor.map(os.getenv, ["COVEY_TASK"] * 10, chunksize=4))
    assert [tasks.count(task) for task in dict.fromkeys(tasks)] == [4, 4, 2]
    with pytest.raises(TimeoutError):
        next(executor.map(hold_until, ["gate"], timeout=0.05))
    Path("gate").touch()


def test_max_workers_cancel_and_shutdown(client: Client) -> None:
    executor = Executor(max_workers=1)
    running, _ = start_holding(executor)
    cancelled, dropped = executor.submit(int), executor.submit(int)
    assert (running.cancel(), cancelled.cancel()) == (False, True)
    assert wait([cancelled], PATIENCE).done == {cancelled}
    executor.shutdown(wait=False, cancel_futures=True)
    assert dropped.cancelled()
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(int)
    Path("gate").touch()
    executor.shutdown()
    assert running.result(0) == "n1"
    job = client.job(executor.job)
    assert (job.state, job.tasks.total) == ("succeeded", 1)


def test_a_collected_executor_ends_after_its_calls(client: Client) -> None:
    executor = Executor()
    job, future = executor.job, executor.submit(abs, -1)
    del executor
    gc.collect()
    assert (future.result(PATIENCE), client.wait(job, PATIENCE).state) == (1, "succeeded")
    eventually(lambda: not any(thread.name.startswith(f"covey-{job}-") for thread in threading.enumerate()))


EXITING_PROGRAM = """
import covey, dataclasses
@dataclasses.dataclass
class Answer:
    value: int
def main():
    return Answer(42)
executor = covey.Executor()
print(executor.job)
executor.submit(main).add_done_callback(lambda future: print(future.result() == Answer(42)))
"""


def test_exit_waits_for_functions_of_main(client: Client) -> None:
    job, verdict = subprocess.check_output([sys.executable, "-c", EXITING_PROGRAM], timeout=PATIENCE).split()
    assert (verdict, client.job(int(job)).state) == (b"True", "succeeded")


def test_a_cancelled_container_fails_its_call(executor: Executor, client: Client) -> None:
    future, container = start_holding(executor)
    client.cancel(container)
    with pytest.raises(ContainerFailed, match="cancelled"):
        future.result(PATIENCE)


def test_a_cancelled_application_fails_every_future(client: Client) -> None:
    with Executor(max_workers=1) as executor:
        running, _ = start_holding(executor)
        waiting = executor.submit(int)
        client.cancel(executor.job)
        assert all(isinstance(future.exception(PATIENCE), BrokenExecutor) for future in (running, waiting))
        with pytest.raises(BrokenExecutor, match="has ended"):
            executor.submit(int)


def test_a_broken_executor_falls_silent(client: Client, monkeypatch: pytest.MonkeyPatch) -> None:
    def fail(*_: object, **__: object) -> None:
        raise Unreachable("gone for a while")

    monkeypatch.setattr("covey.dispatcher.read_logs", fail)
    with Executor() as executor:
        assert isinstance(executor.submit(int).exception(PATIENCE), BrokenExecutor)
    eventually(lambda: not any(thread.name.startswith(f"covey-{executor.job}-") for thread in threading.enumerate()))
    client.cancel(executor.job)


def test_a_vanished_cluster_fails_every_future(cluster: Cluster) -> None:
    node = cluster.add()
    with Executor(client=Client(data_dir=node.data_dir), max_workers=1, patience=0.3) as executor:
        running, _ = start_holding(executor)
        waiting = executor.submit(int)
        node.down()
        assert all(isinstance(future.exception(PATIENCE), BrokenExecutor) for future in (running, waiting))


def test_calls_outlive_their_node_and_the_leader(cluster: Cluster) -> None:
    first, _, contact = (cluster.add() for _ in range(3))
    eventually(lambda: all(member["voter"] for member in contact.members()))
    client = Client(data_dir=contact.data_dir)
    options: ExecutorOptions = {"rank": f'name == "{first.name}" ? 1 : 0'}
    with Executor(client=client, **options) as patient, Executor(client=client, retries=0, **options) as hasty:
        retried, _ = start_holding(patient)
        lost, _ = start_holding(hasty, "never")
        first.down()
        Path("gate").touch()
        assert retried.result(PATIENCE) != first.name
        with pytest.raises(ContainerFailed, match="try 1, and the last"):
            lost.result(PATIENCE)
