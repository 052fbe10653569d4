"""What can go wrong."""

from concurrent.futures import BrokenExecutor

from covey.results import Completion


class CoveyError(Exception):
    """A message for a person, with a code for a program: the API's, such as "not_found", or a subclass's own."""

    def __init__(self, message: str, code: str = "internal") -> None:
        super().__init__(message)
        self.code = code

    @property
    def is_transient(self) -> bool:
        """The request may or may not have taken effect, and may succeed later."""
        return self.code in ("unreachable", "unavailable", "internal")


class Unreachable(CoveyError):
    """A request got no answer from the node."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "unreachable")


class OutputMissing(CoveyError):
    """A stream of output was whole but for what some node could not give."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "output_missing")


class AskRefused(CoveyError):
    """The ask under `key` was wrong, or no node could hold it. The master's other changes stand."""

    key: str


class ApplicationEnded(CoveyError):
    """A master's application has finished, failed or been cancelled, or the master was closed."""


class ContainerFailed(CoveyError):
    """An executor's call neither returned nor raised; `completion` says how its last container ended."""

    completion: Completion


class BrokenCluster(CoveyError, BrokenExecutor):
    """An executor has lost its application or its cluster, and runs nothing more."""
