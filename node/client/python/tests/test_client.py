import os
import pickle
import ssl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from cluster import Cluster, Node, eventually
from covey import Client, CoveyError, Unreachable, endpoints
from scripted import scripted_node

SURROUNDINGS = ["sh", "-c", 'echo "$PWD" "$(umask)" "${COLOUR-none}" "${COVEY_OWN-none}" "$EXTRA"']


def test_a_failure_is_a_result(client: Client) -> None:
    job = client.wait(client.submit(["fail.sh", "3"], script=r"printf '\0\377'; echo oops >&2; exit $1", cpus=0.5))
    assert (job.name, job.state, job.exit_code, job.cpus, job.app) == ("fail.sh", "failed", 3, 0.5, None)
    assert job.ended
    assert job.submitted <= job.ended
    assert {(piece.stream, piece.data) for piece in client.logs(job.id)} >= {
        ("stdout", b"\0\xff"),
        ("stderr", b"oops\n"),
    }


def test_lines_order_and_retry(client: Client) -> None:
    first = client.submit(["sh", "-c", 'test "$COVEY_LINE $COVEY_ATTEMPT" != "b c 1"'], each_line=["a", "b c"])
    second = client.submit(["echo", "{}"], each_line=["x", "y"], after_each=[first])
    assert client.wait(second).reason.startswith("task 2: dependency not met")
    client.wait(first)
    client.retry(first)
    client.retry(second)
    assert client.stdout(client.wait(second).id) == b"x\ny\n"


def test_only_a_local_job_inherits(client: Client, remote: Client, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("COLOUR", "red")
    monkeypatch.setenv("COVEY_OWN", "secret")
    before = os.umask(0o027)
    try:
        local, far = (each.submit(SURROUNDINGS, env={"EXTRA": "yes"}) for each in (client, remote))
    finally:
        os.umask(before)
    assert client.stdout(client.wait(local).id).decode().split() == [str(Path.cwd()), "0027", "red", "none", "yes"]
    folder, *rest = remote.stdout(remote.wait(far).id).decode().split()
    assert folder != str(Path.cwd())
    assert rest == ["0077", "none", "none", "yes"]


def test_wait_times_out_and_cancel_ends_tasks(client: Client) -> None:
    job = client.submit(["sleep", "600"], array="1-3")
    with pytest.raises(TimeoutError):
        client.wait(job, timeout=0.05)
    client.cancel(f"{job}.2-3")
    eventually(lambda: client.job(job).tasks.cancelled == 2)
    assert [each.id for each in client.cancel(job)] == [job]
    assert client.wait(job).state == "cancelled"


def test_mistakes_have_codes(client: Client) -> None:
    with pytest.raises(CoveyError) as caught:
        client.job(999_999)
    assert pickle.loads(pickle.dumps(caught.value)).code == "not_found"
    with pytest.raises(CoveyError, match="unit") as caught:
        client.submit(["true"], memory="5")
    assert caught.value.code == "invalid"
    with pytest.raises(CoveyError, match="UTF-8"):
        client.submit(["echo", os.fsdecode(b"\xff")])
    with pytest.raises(CoveyError, match="limit of 4M"):
        client.submit(["big"], script=bytes(4 << 20))
    with pytest.raises(CoveyError, match="neither a job"):
        client.cancel("42.")
    with pytest.raises(TypeError, match="list of words"):
        client.submit("echo hello")


def test_threads_share_a_client(remote: Client) -> None:
    def echo(number: int) -> int:
        return int(remote.stdout(remote.wait(remote.submit(["echo", str(number)])).id))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(echo, range(32))) == list(range(32))


def test_connections_are_kept_alive() -> None:
    responses: list[dict[str, Any]] = [
        {"body": {"id": 1}},
        {"stream": [{"frame": {"done": True}}]},
        {"body": {"id": 2}},
    ]
    with scripted_node(responses) as node, Client(data_dir=node.data_dir) as client:
        assert (client.submit(["true"]), client.stdout(1), client.submit(["true"])) == (1, b"", 2)
    assert node.connections == 1
    assert node.headers[0]["Idempotency-Key"] != node.headers[2]["Idempotency-Key"]


def test_following_rides_out_a_restart(cluster: Cluster) -> None:
    node = cluster.add()
    client = Client(data_dir=node.data_dir)
    job = client.submit(["sh", "-c", "echo one; until [ -e go ]; do sleep 0.01; done; echo two"])
    pieces = client.logs(job, follow=True)
    assert next(pieces).data == b"one\n"
    node.kill()
    with ThreadPoolExecutor() as pool:
        waiting, rest = pool.submit(client.wait, job), pool.submit(lambda: b"".join(each.data for each in pieces))
        node.start()
        Path("go").touch()
        assert (waiting.result().state, rest.result()) == ("succeeded", b"two\n")


def test_another_clusters_token_is_refused(node: Node, cluster: Cluster) -> None:
    stranger = Client(address=node.address(), token=cluster.add().covey("token", "create"))
    with pytest.raises(CoveyError, match="for another cluster") as caught:
        stranger.job(1)
    assert caught.value.code == "unauthenticated"
    assert not stranger.transport.reached


def test_showing_the_authority_is_not_enough(node: Node, cluster: Cluster, monkeypatch: pytest.MonkeyPatch) -> None:
    token = node.covey("token", "create")
    authority = endpoints.Remote(node.address(), token)._fetch_authority()
    monkeypatch.setattr(endpoints.Remote, "_fetch_authority", lambda _: authority)
    misled = Client(address=cluster.add().address(), token=token)
    with pytest.raises(CoveyError, match="certificate is refused") as caught:
        misled.job(1)
    assert isinstance(caught.value.__cause__, ssl.SSLCertVerificationError)
    assert not misled.transport.reached


def test_the_environment_names_the_node(node: Node, monkeypatch: pytest.MonkeyPatch) -> None:
    with pytest.raises(Unreachable, match=r"no node is running in .*no-node"):
        Client().job(1)
    monkeypatch.setenv("COVEY_ADDR", f"https://{node.address()}/")
    with pytest.raises(CoveyError, match="COVEY_TOKEN"):
        Client()
    monkeypatch.setenv("COVEY_TOKEN", node.covey("token", "create"))
    with Client() as client:
        assert client.is_remote
        assert client.wait(client.submit(["true"])).exit_code == 0


def test_the_environments_token_counts_for_a_named_folder(node: Node, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("COVEY_TOKEN", "stale")
    with Client(data_dir=node.data_dir) as client, pytest.raises(CoveyError) as caught:
        client.job(1)
    assert caught.value.code == "unauthenticated"


def test_default_folders(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    system, own = tmp_path / "system", tmp_path / "covey" / os.uname().nodename
    monkeypatch.delenv("COVEY_DIR")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr(endpoints, "SYSTEM_DIR", system)
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert endpoints.find_data_dir() == own
    for folder in (system, own):
        folder.mkdir(parents=True)
        (folder / "covey.sock").touch()
        assert endpoints.find_data_dir() == folder


@pytest.mark.parametrize(
    ("address", "expected"),
    [("a", ("a", 7420)), ("a:1", ("a", 1)), ("::1", ("::1", 7420)), ("[::1]", ("::1", 7420)), ("[::1]:1", ("::1", 1))],
)
def test_addresses(address: str, expected: tuple[str, int]) -> None:
    assert endpoints.split_address(address) == expected
