"""Jobs: submit, describe, wait, read and cancel."""

import math
import time
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Self, Unpack

from covey.endpoints import Remote, find_endpoint
from covey.errors import CoveyError
from covey.logs import read_logs
from covey.results import Job, Output, decode
from covey.submission import JobOptions, StrPath, encode_submission
from covey.transport import LONG_POLL_SECONDS, Patience, Request, Transport, duration

type Target = int | str
"""A job such as 42, or tasks of it such as "42.7" or "42.1-9"."""

_MAX_TARGETS = 5000


class Client:
    """Talks to one node, which may be any member. It is safe for concurrent use.

    Without arguments it finds the node as the commands do: by COVEY_ADDR and COVEY_TOKEN, by COVEY_DIR, or in the
    default folders.
    """

    def __init__(self, *, data_dir: StrPath | None = None, address: str | None = None, token: str | None = None):
        self.transport = Transport(find_endpoint(data_dir, address, token))

    @property
    def is_remote(self) -> bool:
        return isinstance(self.transport.endpoint, Remote)

    def submit(self, command: Sequence[StrPath], **options: Unpack[JobOptions]) -> int:
        """Queues a job. Once its id is returned, the job is on the disks of a majority of the voters."""
        body = encode_submission({"command": command, **options}, remote=self.is_remote)
        return int(self.transport.call(Request("jobs", body))["id"])

    def job(self, job: int) -> Job:
        return decode(Job, self.transport.call(Request(f"jobs/{job:d}")))

    def wait(self, job: int, timeout: float | None = None) -> Job:
        """Returns the job once it has ended, however that was, riding out restarts of the node and elections.

        Raises TimeoutError after `timeout` seconds, and leaves the job as it is.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        wait, answered = 0.0, False  # a first answer soon, so that a cluster that is down is an error
        while True:
            request = Request(f"jobs/{job:d}?wait={duration(wait)}", wait=wait)
            try:
                found = decode(Job, self.transport.call(request, Patience(0)))
                if found.has_ended:
                    return found
                answered = True
            except CoveyError as error:
                if not (self.transport.reached and Patience(math.inf, through_elections=answered).rides_out(error)):
                    raise
            wait = min(deadline - time.monotonic(), LONG_POLL_SECONDS)
            if wait <= 0:
                raise TimeoutError(f"job {job} has not ended within {timeout} seconds")

    def logs(self, target: Target, *, follow: bool = False) -> Iterator[Output]:
        """Yields the output so far, task by task; or with `follow`, as it is written until the tasks have ended.

        Following rides out restarts of the node and elections. If some node cannot give its part, OutputMissing is
        raised after the rest.
        """
        patience = Patience(math.inf, through_elections=True) if follow else Patience()
        return read_logs(self.transport, *split_target(target), follow=follow, patience=patience, cursors={})

    def stdout(self, target: Target) -> bytes:
        """Returns the standard output so far."""
        return b"".join(piece.data for piece in self.logs(target) if piece.stream == "stdout")

    def cancel(self, *targets: Target) -> list[Job]:
        """Ends jobs or tasks, and returns the jobs as they then stand. Running tasks get the grace period."""
        named = [{"job": job, "tasks": tasks} if tasks else {"job": job} for job, tasks in map(split_target, targets)]
        chunks = batched(named, _MAX_TARGETS, strict=False)
        answers = (self.transport.call(Request("cancel", {"targets": chunk})) for chunk in chunks)
        return [decode(Job, job) for answer in answers for job in answer]

    def retry(self, job: int) -> Job:
        """Runs a job's failed tasks again, under the same id."""
        return decode(Job, self.transport.call(Request(f"jobs/{job:d}/retry", {})))

    def close(self) -> None:
        """Drops the idle connections. The client stays usable."""
        self.transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def split_target(target: Target) -> tuple[int, str]:
    job, dot, tasks = str(target).partition(".")
    if not job.isdecimal() or (dot and not tasks):
        raise CoveyError(f"{target!r} is neither a job such as 42 nor its tasks such as '42.7'", "invalid")
    return int(job), tasks
