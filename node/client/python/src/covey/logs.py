"""The frames of a stream of output."""

import json
from collections.abc import Iterator
from http.client import HTTPResponse
from typing import Any
from urllib.parse import urlencode

from covey.errors import CoveyError, OutputMissing
from covey.results import Output
from covey.transport import Patience, Request, Transport

type Cursors = dict[int, int]
"""How far the job's log has been read on each node."""

_SILENCE_SECONDS = 60  # the node waits half as long for another that holds the last of the output


def read_logs(
    transport: Transport, job: int, tasks: str, *, follow: bool, patience: Patience, cursors: Cursors
) -> Iterator[Output]:
    """Yields the output after `cursors`, and advances them."""
    while True:
        resume_at = ",".join(f"{node}:{offset}" for node, offset in cursors.items())
        query = urlencode({"follow": json.dumps(follow), "from": resume_at, "tasks": tasks})
        missing, may_resume = [], True
        try:
            with transport.open(Request(f"jobs/{job}/logs?{query}", wait=_SILENCE_SECONDS)) as response:
                for frame, data in _frames(response):
                    patience.renew()
                    may_resume = follow  # other output comes task by task, where a cursor means nothing
                    if "missing" in frame:
                        missing.append(frame["missing"])
                    elif "stream" in frame:
                        cursors[frame["node"]] = frame["next"]
                        yield Output(frame.get("task", 0), frame.get("attempt", 0), frame["stream"], data)
        except CoveyError as error:
            if may_resume and transport.reached and patience.rides_out(error):
                continue
            raise
        if missing:
            raise OutputMissing("not all output could be read: " + "; ".join(missing))
        return


def _frames(response: HTTPResponse) -> Iterator[tuple[dict[str, Any], bytes]]:
    while (line := response.readline()).endswith(b"\n"):
        frame = json.loads(line)
        if "error" in frame:
            raise CoveyError(frame["error"]["message"], frame["error"]["code"])
        if frame.get("done"):
            return
        size = frame.get("size", 0)
        data = response.read(size) if size else b""
        if len(data) < size:
            break
        yield frame, data
    raise ConnectionError("the stream was cut")
