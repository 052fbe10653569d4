"""What a job may be given, and how that goes on the wire."""

import base64
import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

type StrPath = str | os.PathLike[str]

_umask_lock = threading.Lock()


class Size(TypedDict, total=False):
    cpus: float
    memory: str
    resources: Mapping[str, float]


class SharedOptions(TypedDict, total=False):
    """The flags of `covey submit` that also suit an application whose master is outside the cluster."""

    name: str
    inherit: bool
    """Passes on this process's folder, umask and variables but for COVEY_*. By default a local client does."""
    env: Mapping[str, str]
    workdir: StrPath
    image: str
    """A reference such as "ubuntu:24.04". With an empty command, the image's own runs."""
    image_login: Mapping[str, str]
    """The username and password for a private registry."""
    mounts: Sequence[str]
    umask: int
    time: str
    queue: str
    priority: int
    preemptible: bool
    wait_for_nodes: bool
    require: str
    rank: str


class JobOptions(Size, SharedOptions, total=False):
    script: str | bytes
    """Travels with the job; the command is then its name and arguments."""
    output: StrPath
    error: StrPath
    array: str
    each_line: Sequence[str]
    """Makes a task for each, which gets it as COVEY_LINE and in place of {} in the arguments."""
    after_ok: Sequence[int]
    after_fail: Sequence[int]
    after_any: Sequence[int]
    after_each: Sequence[int]
    retries: int
    hold: bool
    restart: Literal["always", "never"]
    no_requeue: bool
    prefer_nodes: Sequence[str]
    prefer_racks: Sequence[str]
    app: bool
    slots: str
    """Such as "8" or "4-16". It makes the job parallel, as the next six need."""
    spread: str
    pe: str
    master_cpus: float
    master_memory: str
    master_require: str
    master_alone: bool


def encode_submission(options: Mapping[str, Any], *, remote: bool) -> dict[str, Any]:
    body = encode_fields(options)
    if body.pop("inherit", not remote):
        inherited = {name: value for name, value in os.environ.items() if name and not name.startswith("COVEY_")}
        if "image" in body:
            body["inherited_env"] = inherited
        else:
            body["env"] = inherited | body.get("env", {})
        body.setdefault("workdir", ".")
        body.setdefault("umask", _read_umask())
    if "workdir" in body and not remote:
        body["workdir"] = str(Path(body["workdir"]).absolute())
    return body


def encode_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Turns keyword arguments into JSON's types, leaving out those that are None."""
    body = {name: _plain(value) for name, value in fields.items() if value is not None}
    if isinstance(body.get("command"), str):
        raise TypeError('a command is a list of words, such as ["sh", "-c", "echo hello"]')
    if (script := body.get("script")) is not None:
        body["script"] = base64.b64encode(script.encode() if isinstance(script, str) else script).decode()
    return body


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_plain(item) for item in value]
    return value


def _read_umask() -> int:
    with _umask_lock:  # it can only be read by setting it
        umask = os.umask(0o077)
        os.umask(umask)
    return umask
