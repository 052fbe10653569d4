"""Matches an executor's calls with containers."""

import atexit
import math
import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any

from covey.client import split_target
from covey.errors import AskRefused, BrokenCluster, ContainerFailed, CoveyError, OutputMissing
from covey.logs import Cursors, read_logs
from covey.master import Master
from covey.payload import COMMAND, Packer, has_outcome, unpack_outcome
from covey.results import Completion, Grant, News

type Action = Callable[[], None]

_BAD_LUCK = {"node lost", "node stopped", "no suitable node", "not started", "preempted", "expired", "released"}
"""The causes that say nothing about the call. Only one whose launch has failed is released."""
_KEY = "call"
_HELPERS = 8
_STDERR_TAIL_BYTES = 2000


@dataclass(eq=False)
class Call:
    future: Future[Any]
    pickled: bytes
    attempts: int = 0
    launch_error: CoveyError | None = None
    output_from: Cursors = field(default_factory=dict)
    _claimed: bool = False

    def claim(self) -> bool:
        """Marks the future as running and says so, or tells those who wait for it that it was cancelled."""
        if not self._claimed:
            self._claimed = True
            self.future.set_running_or_notify_cancel()
        return self.future.running()


class Dispatcher:
    """One thread owns the state and takes events in turn; another waits for news, and helpers launch and read."""

    def __init__(
        self, master: Master, packer: Packer, size: dict[str, Any], max_workers: int | None, retries: int
    ) -> None:
        self._master, self._packer, self._size, self._retries = master, packer, size, retries
        self._max_workers = max_workers or math.inf
        self._events: SimpleQueue[Action] = SimpleQueue()
        self._chores: SimpleQueue[Action | None] = SimpleQueue()

        self._lock = threading.Lock()  # guards the next three, which the executor's callers use too
        self._unfinished: set[Call] = set()
        self._open = True
        self._breakage: BaseException | None = None

        self._draining = False
        self._waiting: OrderedDict[Call, None] = OrderedDict()
        self._granted = self._asked = 0
        self._running: dict[str, Call] = {}
        self._output_seen: Cursors = {}

        # The threads are daemons, so that the interpreter gets as far as the exit handler that ends them.
        self._owner = self._start("dispatch", self._dispatch)
        self._start("news", self._listen)
        for _ in range(_HELPERS):
            self._start("helper", self._do_chores)
        atexit.register(self._finish_at_exit)

    def check_open(self) -> None:
        if self._breakage:
            raise self._broken()
        if not self._open:
            raise RuntimeError("cannot schedule new futures after shutdown")

    def submit(self, future: Future[Any], pickled: bytes) -> None:
        call = Call(future, pickled)
        with self._lock:
            self.check_open()
            self._events.put(partial(self._waiting.setdefault, call, None))
            self._unfinished.add(call)
        future.add_done_callback(lambda _: self._events.put(partial(self._on_done, call)))

    def shut_down(self, *, cancel_futures: bool) -> None:
        with self._lock:
            self._open = False
            unwanted = list(self._unfinished) if cancel_futures else []
        for call in unwanted:
            call.future.cancel()
        self.drain()

    def drain(self) -> None:
        """Ends the application after its last call. It takes no lock, so the garbage collector may call it."""
        self._events.put(self._on_drain)

    def join(self) -> None:
        self._owner.join()

    def _finish_at_exit(self) -> None:
        self.shut_down(cancel_futures=False)
        self.join()

    def _start(self, role: str, work: Action) -> threading.Thread:
        def run() -> None:
            try:
                work()
            except BaseException as error:
                self._events.put(partial(_raise, error))

        thread = threading.Thread(target=run, name=f"covey-{self._master.job}-{role}", daemon=True)
        thread.start()
        return thread

    # The owner's side.

    def _dispatch(self) -> None:
        try:
            with self._master:
                while not self._draining or self._unfinished:
                    self._update_ask()
                    self._events.get()()
                    for _ in range(self._events.qsize()):
                        self._events.get()()
        except BaseException as error:
            self._fail_all(error)
        finally:
            for _ in range(_HELPERS):
                self._chores.put(None)
            atexit.unregister(self._finish_at_exit)

    def _update_ask(self) -> None:
        total = self._granted + int(min(len(self._waiting), self._max_workers - len(self._running)))
        if total != self._asked:
            self._asked = total
            self._master.ask(_KEY, total, **self._size)

    def _on_done(self, call: Call) -> None:
        with self._lock:
            self._unfinished.discard(call)
        if call in self._waiting:
            del self._waiting[call]
            call.claim()
        call.pickled = b""  # the future's callback keeps the call alive

    def _on_drain(self) -> None:
        self._draining = True

    def _on_news(self, news: News) -> None:
        for grant in news.granted:
            self._on_grant(grant)
        for end in news.completed:
            if call := self._running.pop(end.id, None):
                self._on_completion(call, end)

    def _on_grant(self, grant: Grant) -> None:
        self._granted += 1
        while self._waiting and len(self._running) < self._max_workers:
            call, _ = self._waiting.popitem(last=False)
            if call.claim():
                self._running[grant.id] = call
                call.attempts += 1
                # A node keeps one log for the whole job. Reading from its start would slow each call by all before.
                call.output_from, call.launch_error = dict(self._output_seen), None
                self._chores.put(partial(self._launch, call, grant))
                return
        self._master.release(grant.id)

    def _on_completion(self, call: Call, end: Completion) -> None:
        if end.cause in _BAD_LUCK:
            self._retry(call, end, str(call.launch_error or end.reason))
        else:
            self._chores.put(partial(self._read_output, call, end))

    def _retry(self, call: Call, end: Completion, reason: str) -> None:
        if call.attempts > self._retries:
            call.future.set_exception(_failure(end, f"{reason}; that was try {call.attempts}, and the last"))
            return
        self._waiting[call] = None
        self._waiting.move_to_end(call, last=False)

    def _on_output_missing(self, call: Call, end: Completion, error: OutputMissing) -> None:
        self._output_seen.clear()  # a node that has lost its power may have a shorter log
        self._retry(call, end, str(error))

    def _on_output(self, call: Call, end: Completion, stdout: bytes, stderr_tail: bytes) -> None:
        for node, offset in call.output_from.items():
            self._output_seen[node] = max(offset, self._output_seen.get(node, 0))
        if end.exit_code or not has_outcome(stdout):
            last_words = stderr_tail.decode(errors="replace").strip()
            reason = end.reason if end.exit_code else "it exited before the call had returned"
            call.future.set_exception(_failure(end, f"{reason}\n{last_words}".strip()))
            return
        try:
            result = unpack_outcome(stdout, f"container {end.id} on {end.node}")
        except BaseException as raised:
            call.future.set_exception(raised.with_traceback(None))
        else:
            call.future.set_result(result)

    def _on_refusal(self, refusal: AskRefused) -> None:
        self._asked = self._granted
        while self._waiting:
            call, _ = self._waiting.popitem(last=False)
            if call.claim():
                call.future.set_exception(refusal)

    def _fail_all(self, cause: BaseException) -> None:
        with self._lock:
            self._breakage = cause
            unfinished, self._unfinished = self._unfinished, set()
        for call in unfinished:
            if call.claim():
                call.future.set_exception(self._broken())

    def _broken(self) -> BrokenCluster:
        broken = BrokenCluster(f"the executor of job {self._master.job} has stopped: {self._breakage}", "broken")
        broken.__cause__ = self._breakage
        return broken

    # The other threads' side.

    def _listen(self) -> None:
        while True:  # until the master is closed, when `news` raises
            try:
                self._events.put(partial(self._on_news, self._master.news()))
            except AskRefused as refusal:
                self._events.put(partial(self._on_refusal, refusal))

    def _do_chores(self) -> None:
        while chore := self._chores.get():
            if not self._breakage:
                chore()

    def _launch(self, call: Call, grant: Grant) -> None:
        try:
            self._master.launch(grant, COMMAND, script=self._packer.script(call.pickled))
        except CoveyError as error:
            call.launch_error = error
            self._master.release(grant.id)

    def _read_output(self, call: Call, end: Completion) -> None:
        transport, patience = self._master.client.transport, self._master.calls.new_patience()
        stdout, stderr_tail = [], b""
        try:
            job, task = split_target(end.id)
            for piece in read_logs(transport, job, task, follow=True, patience=patience, cursors=call.output_from):
                if piece.stream == "stdout":
                    stdout.append(piece.data)
                else:
                    stderr_tail = (stderr_tail + piece.data)[-_STDERR_TAIL_BYTES:]
        except OutputMissing as error:
            self._events.put(partial(self._on_output_missing, call, end, error))
        else:
            self._events.put(partial(self._on_output, call, end, b"".join(stdout), stderr_tail))


def _failure(end: Completion, reason: str) -> ContainerFailed:
    failure = ContainerFailed(f"container {end.id} on {end.node} failed: {reason}", "container_failed")
    failure.completion = end
    return failure


def _raise(error: BaseException) -> None:
    raise error
