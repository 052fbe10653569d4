"""The caller's side of bootstrap.py: a call goes into a script, and its outcome comes out of standard output."""

import importlib.util
import io
import marshal
import operator
import pickle
import sys
import zipfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import LazyImportType
from typing import Any

import cloudpickle

from covey import bootstrap
from covey.errors import CoveyError

VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
COMMAND = ["call", VERSION]
_MAX_SCRIPT_BYTES = 1 << 20
_PYC_HEADER = 16


class RemoteTraceback(Exception):
    """The cause of an exception that a call raised, which shows where."""


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, LazyImportType):  # cloudpickle fails on a global whose `lazy import` has yet to happen
            return operator.getitem, ([value.resolve()], 0)
        return super().reducer_override(value)


class Packer:
    """Makes the scripts for one interpreter."""

    def __init__(self, python: str, module_path: list[str]) -> None:
        self._head = f"#!/usr/bin/env {python}\n".encode() + pickle.dumps(module_path)
        self._room = _MAX_SCRIPT_BYTES - len(self._head) - len(_archive())

    def pickle_call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
        buffer = io.BytesIO()
        _Pickler(buffer).dump((function, args, kwargs))
        call = pickle.dumps(buffer.getvalue())  # twice, so that the node can see whether it needs cloudpickle
        if len(call) > self._room:
            raise CoveyError(
                f"the function and its arguments take {len(call):,} bytes, and a launch has room for {self._room:,}; "
                "have the function read large data from a file or a store",
                "too_large",
            )
        return call

    def script(self, call: bytes) -> bytes:
        return self._head + call + _archive()


@cache
def _archive() -> bytes:
    """Carries cloudpickle along, so that the nodes need none and both ends have the same."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", Path(bootstrap.__file__).read_bytes())
        for path, module in ("__init__", cloudpickle), ("cloudpickle", cloudpickle.cloudpickle):
            # From the loader, because within a call cloudpickle is in such an archive and has no files.
            code = marshal.dumps(module.__spec__.loader.get_code(module.__name__))
            archive.writestr(f"cloudpickle/{path}.pyc", importlib.util.MAGIC_NUMBER.ljust(_PYC_HEADER, b"\0") + code)
    return buffer.getvalue()


def has_outcome(stdout: bytes) -> bool:
    return bootstrap.MARK in stdout


def unpack_outcome(stdout: bytes, place: str) -> Any:
    """Returns what the call returned, or raises what it raised."""
    outcome = io.BytesIO(stdout)
    outcome.seek(stdout.index(bootstrap.MARK) + len(bootstrap.MARK))
    traceback = pickle.load(outcome)
    if traceback is None:
        return pickle.load(outcome)
    try:
        raised = pickle.load(outcome)
    except Exception as obstacle:
        raised = pickle.UnpicklingError(f"the call's exception cannot be rebuilt here: {obstacle!r}")
    raise raised from RemoteTraceback(f"in {place}\n{traceback.rstrip()}")
