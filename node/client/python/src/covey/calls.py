"""A master's four calls, as they go on the wire."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from covey.errors import ApplicationEnded, CoveyError
from covey.interruption import Interruption
from covey.results import News, decode
from covey.submission import encode_fields
from covey.transport import LONG_POLL_SECONDS, RESTART_SECONDS, Patience, Request, Transport


class MasterCalls:
    """Each call is repeated unchanged through `patience` seconds without a node or a leader."""

    def __init__(self, transport: Transport, job: int, patience: float) -> None:
        self._transport, self._job, self._patience = transport, job, patience

    def allocate(self, allocation: Mapping[str, Any], interruption: Interruption) -> News:
        wait = LONG_POLL_SECONDS if allocation.get("wait") else 0
        request = Request(f"jobs/{self._job}/allocate", encode_fields(allocation), wait, interruption)
        return decode(News, self._transport.call(request, self.new_patience()))

    def launch(self, container: str, launch: Mapping[str, Any]) -> None:
        # It needs no leader, so only a node's restart is worth waiting for.
        patience = Patience(min(self._patience, RESTART_SECONDS), through_elections=True)
        self._transport.call(Request(f"containers/{quote(container, safe='')}/launch", encode_fields(launch)), patience)

    def finish(self, exit_code: int, reason: str = "") -> None:
        body = encode_fields({"exit_code": exit_code, "reason": reason or None})
        self._call_while_running("finish", body, Interruption())

    def heartbeat(self, interruption: Interruption) -> float:
        """Returns the seconds of silence after which the application fails."""
        return float(self._call_while_running("heartbeat", {}, interruption)["lease"])

    def new_patience(self) -> Patience:
        return Patience(self._patience, through_elections=True)

    def _call_while_running(self, name: str, body: dict[str, Any], interruption: Interruption) -> Any:
        try:
            return self._transport.call(Request(f"jobs/{self._job}/{name}", body, 0, interruption), self.new_patience())
        except CoveyError as error:
            if error.code == "conflict":
                raise ApplicationEnded(str(error), error.code) from None
            raise
