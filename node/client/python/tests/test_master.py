import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pytest

from cluster import PATIENCE, Cluster
from covey import ApplicationEnded, AskRefused, Client, Completion, CoveyError, Grant, Master
from scripted import scripted_node

HEADROOM = {"cpus": 0, "memory": 0}
GRANT = {"id": "42.2", "key": "a", "node": "n", "rack": "", "locality": "any", "token": "t", "launched": False}
NO_NEWS: dict[str, Any] = {"body": {"headroom": HEADROOM}}
GRANTED: dict[str, Any] = {"body": {"headroom": HEADROOM, "granted": [GRANT]}}


def next_grants(master: Master, count: int) -> list[Grant]:
    grants: list[Grant] = []
    while len(grants) < count:
        news = master.news(PATIENCE)
        assert news
        grants += news.granted
    return grants


def next_end(master: Master) -> Completion:
    (end,) = master.news(PATIENCE).completed
    return end


def test_ask_launch_release_and_finish(remote: Client) -> None:
    with Master.register(remote, name="tour", env={"WHO": "world"}) as master:
        master.ask("greet", 2, cpus=0.5)
        used, spare = next_grants(master, 2)
        master.launch(used, ["greet.sh", "!"], script='echo "$HOW $WHO$1"', env={"HOW": "hello"})
        end = next_end(master)
        assert (end.id, end.exit_code, master.stdout(end.id)) == (used.id, 0, b"hello world!\n")
        master.release(spare.id)
        end = next_end(master)
        assert (end.id, end.cause) == (spare.id, "released")
        assert not master.news(0)
    job = remote.wait(master.job, PATIENCE)
    assert (job.name, job.state) == ("tour", "succeeded")
    assert job.app
    assert job.app.external


def test_one_more_counts_from_what_was_granted(client: Client) -> None:
    with Master.register() as master:
        master.ask("large", 5, cpus=3)
        (first,) = next_grants(master, 1)
        app = client.job(master.job).app
        assert app
        assert app.outstanding
        assert app.outstanding.anywhere == 4
        master.ask("large", 0)
        master.release(first.id)
        assert next_end(master).id == first.id
        master.ask_more("large")
        assert len(next_grants(master, 1)) == 1


def test_a_refused_ask_spares_the_others(client: Client) -> None:
    with Master.register() as master:
        master.ask("huge", cpus=1000)
        master.ask("small")
        master.ask("tiny", cpus=0.1)
        with pytest.raises(AskRefused) as caught:
            master.news()
        assert caught.value.key == "huge"
        assert {grant.key for grant in next_grants(master, 2)} == {"small", "tiny"}


def test_an_exception_fails_the_application(client: Client) -> None:
    with pytest.raises(ValueError, match="diverged"), Master.register() as master:
        raise ValueError("diverged\n" + "é" * 500)
    job = client.wait(master.job, PATIENCE)
    assert (job.state, job.exit_code) == ("failed", 1)
    assert "diverged" in job.reason


def test_a_cancel_ends_the_wait(client: Client) -> None:
    with Master.register() as master, ThreadPoolExecutor() as pool:
        waiting = pool.submit(master.news)
        client.cancel(master.job)
        assert isinstance(waiting.exception(PATIENCE), ApplicationEnded)


def test_an_ended_application_is_no_refused_ask(client: Client) -> None:
    with Master.register() as master:
        client.cancel(master.job)
        master.ask("late")
        with pytest.raises(ApplicationEnded):
            master.news()


def test_closing_ends_the_wait() -> None:
    with scripted_node([{"stall": True}]) as node, ThreadPoolExecutor() as pool:
        master = Master(Client(data_dir=node.data_dir), 42, patience=0)
        waiting = pool.submit(master.news)
        node.stalls.get(timeout=PATIENCE)
        master.close()
        assert isinstance(waiting.exception(PATIENCE), ApplicationEnded)
    assert len(node.requests) == 1


def test_asks_from_many_threads_are_granted_once_each(remote: Client) -> None:
    with Master.register(remote) as master, ThreadPoolExecutor() as pool:
        grants = pool.submit(next_grants, master, 100)
        list(pool.map(lambda _: master.ask_more("tiny", cpus=0.01), range(100)))
        assert len({grant.id for grant in grants.result()}) == len(grants.result()) == 100
        assert not master.news(0)


def test_an_ask_interrupts_a_waiting_call() -> None:
    with scripted_node([{"stall": True}, GRANTED, NO_NEWS]) as node, ThreadPoolExecutor() as pool:
        master = Master(Client(data_dir=node.data_dir), 42, patience=0)
        master.release("42.1")
        waiting = pool.submit(master.news)
        node.stalls.get(timeout=PATIENCE)
        master.ask("a")
        assert waiting.result(PATIENCE).granted[0].id == "42.2"
        master.news(0)
    assert [request["body"] for request in node.requests] == [
        {"sequence": 1, "wait": "30s", "release": ["42.1"]},
        {"sequence": 2, "received": 0, "release": ["42.1"], "asks": [{"key": "a", "count": 1}]},
        {"sequence": 3},
    ]


def test_a_keyboard_interrupt_confirms_nothing() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
    with scripted_node([NO_NEWS, {"stall": True}, GRANTED]) as node, ThreadPoolExecutor() as pool:
        master = Master(Client(data_dir=node.data_dir), 42, patience=0)
        master.news(0)
        master.ask("a")
        main = threading.get_ident()
        pool.submit(node.stalls.get, timeout=PATIENCE).add_done_callback(
            lambda _: signal.pthread_kill(main, signal.SIGINT)
        )
        with pytest.raises(KeyboardInterrupt):
            master.news()
        assert master.news().granted
    assert node.requests[2]["body"] == {"sequence": 3, "received": 1, "wait": "30s", "asks": [{"key": "a", "count": 1}]}


def test_an_election_repeats_the_sequence() -> None:
    no_leader = {"status": 503, "body": {"error": {"code": "unavailable", "message": "no leader"}}}
    with scripted_node([no_leader, GRANTED]) as node:
        assert Master(Client(data_dir=node.data_dir), 42, PATIENCE).news().granted
    assert node.requests[0] == node.requests[1]


def test_heartbeats_outlast_the_lease(cluster: Cluster) -> None:
    node = cluster.add()
    node.covey("apply", "-", stdin="lease: 2s")
    client = Client(data_dir=node.data_dir)
    with Master.register(client) as kept:
        silent = Master.register(client)
        silent.close()
        assert client.wait(silent.job, PATIENCE).state == "failed"
        kept.ask("alive")
        assert kept.news(PATIENCE).granted


RESTARTING_MASTER = """
import os, covey
master = covey.Master.attach()
if os.environ["COVEY_ATTEMPT"] == "1":
    master.ask("work")
    master.launch(master.news().granted[0], ["sleep", "600"])
    raise SystemExit(1)
master.ask_more("work")
(held,), (fresh,) = master.news().granted, master.news().granted
print(held.launched, fresh.launched, held.id != fresh.id)
"""


def test_a_restarted_master_sees_what_the_job_holds(client: Client) -> None:
    job = client.wait(client.submit([sys.executable, "-c", RESTARTING_MASTER], app=True), PATIENCE)
    assert (job.state, client.stdout(f"{job.id}.1")) == ("succeeded", b"True False True\n")


def test_attach_needs_a_container() -> None:
    with pytest.raises(CoveyError, match="covey run --app"):
        Master.attach()
