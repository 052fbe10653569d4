"""A concurrent.futures.Executor that runs each call in a container of its own."""

import concurrent.futures
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import batched
from pathlib import Path
from typing import Any, Unpack, override

from covey.client import Client
from covey.dispatcher import Dispatcher
from covey.master import DEFAULT_PATIENCE, Master
from covey.payload import VERSION, Packer
from covey.submission import SharedOptions, Size, encode_fields


class ExecutorOptions(Size, SharedOptions, total=False):
    pass


class Executor(concurrent.futures.Executor):
    """Runs functions on the cluster, as the master of an application that lasts until `shutdown`.

    `max_workers` bounds the containers held at once. A call whose container is lost, preempted or never starts is
    tried again up to `retries` times. `python` is the interpreter on the nodes, of the same minor version: by default
    this one where the job inherits from this process, and otherwise python3.X on the job's PATH. After `patience`
    seconds without the cluster, every future fails with BrokenCluster.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        client: Client | None = None,
        python: str | None = None,
        retries: int = 3,
        patience: float = DEFAULT_PATIENCE,
        **options: Unpack[ExecutorOptions],
    ) -> None:
        if max_workers is not None and max_workers <= 0:
            raise ValueError("max_workers must be greater than 0")
        client = client or Client()
        if options.get("inherit", not client.is_remote):
            self._packer = Packer(python or sys.executable, [str(Path(folder).absolute()) for folder in sys.path])
        else:
            self._packer = Packer(python or f"python{VERSION}", [])
        job_options: dict[str, Any] = {"name": "executor", **options}
        size = encode_fields({name: job_options.pop(name, None) for name in Size.__optional_keys__})
        master = Master.register(client, patience=patience, **job_options)
        self.job = master.job
        """The application's id, for `covey show` and `covey logs`."""
        self._dispatcher = Dispatcher(master, self._packer, size, max_workers, retries)
        weakref.finalize(self, self._dispatcher.drain)

    @override
    def submit[**P, T](self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        self._dispatcher.check_open()
        future: Future[T] = Future()
        try:
            pickled = self._packer.pickle_call(fn, args, kwargs)
        except Exception as error:
            future.set_exception(error)
        else:
            self._dispatcher.submit(future, pickled)
        return future

    @override
    def map[T](
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[T]:
        """As the standard map. Each `chunksize` calls share a container, which spares short ones Python's start."""
        if chunksize < 1:
            raise ValueError("chunksize must be >= 1")
        if chunksize == 1:  # no wrapper, so that a function that the node can import needs no cloudpickle there
            return self._flatten([super().map(fn, *iterables, timeout=timeout, buffersize=buffersize)])

        def run_chunk(chunk: Iterable[tuple[Any, ...]]) -> list[T]:
            return [fn(*args) for args in chunk]

        chunks = batched(zip(*iterables, strict=False), chunksize, strict=False)
        return self._flatten(super().map(run_chunk, chunks, timeout=timeout, buffersize=buffersize))

    @override
    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._dispatcher.shut_down(cancel_futures=cancel_futures)
        if wait:
            self._dispatcher.join()

    def _flatten[T](self, chunks: Iterable[Iterable[T]]) -> Iterator[T]:
        """Holds on to the executor, without which a map with a buffer would end early and say nothing."""
        for chunk in chunks:
            yield from chunk
