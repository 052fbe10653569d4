"""The API's answers. Sizes are in bytes and spans of time in seconds."""

from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime
from types import UnionType
from typing import Any, Literal, get_args, get_origin


@dataclass(frozen=True)
class TaskCounts:
    total: int
    pending: int
    running: int
    succeeded: int
    failed: int
    cancelled: int


@dataclass(frozen=True)
class Outstanding:
    """Containers that are asked for and not yet granted."""

    nodes: dict[str, int] = field(default_factory=dict)
    racks: dict[str, int] = field(default_factory=dict)
    anywhere: int = field(default=0, metadata={"json": "*"})


@dataclass(frozen=True)
class App:
    external: bool
    outstanding: Outstanding | None = None
    """Is there when the job comes from `Client.job`."""


@dataclass(frozen=True)
class Job:
    id: int
    name: str
    user: str
    queue: str
    state: Literal["held", "pending", "running", "succeeded", "failed", "cancelled"]
    reason: str
    tasks: TaskCounts
    submitted: datetime
    started: datetime | None = None
    ended: datetime | None = None
    exit_code: int | None = None
    """None until the job has ended, and zero only if it succeeded."""
    command: list[str] = field(default_factory=list)
    array: str = ""
    workdir: str = ""
    output: str = ""
    error: str = ""
    cpus: float = 0
    memory: int = 0
    resources: dict[str, float] = field(default_factory=dict)
    time_limit: float = 0
    priority: int = 0
    no_requeue: bool = False
    preemptible: bool = False
    restart: str = ""
    require: str = ""
    rank: str = ""
    prefer_nodes: list[str] = field(default_factory=list)
    prefer_racks: list[str] = field(default_factory=list)
    nodes: list[str] = field(default_factory=list)
    passed_over: str = ""
    requeues: int = 0
    preemptions: int = 0
    cpu_time: float = 0
    peak_memory: int = 0
    app: App | None = None

    @property
    def has_ended(self) -> bool:
        return self.state in ("succeeded", "failed", "cancelled")


@dataclass(frozen=True)
class Output:
    """A piece of a task's output. An empty one of the stream "end" follows an attempt's last."""

    task: int
    attempt: int
    stream: Literal["stdout", "stderr", "end"]
    data: bytes


@dataclass(frozen=True)
class Grant:
    """A container to launch, unless an earlier attempt of the master has `launched` it."""

    id: str
    key: str
    node: str
    rack: str
    locality: Literal["node", "rack", "any"]
    token: str = field(repr=False)
    launched: bool


@dataclass(frozen=True)
class Completion:
    """The end of a container. `cause` is for programs, and `reason` for people."""

    id: str
    key: str
    node: str
    exit_code: int
    cause: str
    reason: str


@dataclass(frozen=True)
class Notice:
    """A container that will be preempted: it gets SIGTERM after half of `grace`, and SIGKILL after all."""

    id: str
    key: str
    grace: float


@dataclass(frozen=True)
class Headroom:
    """What is free and within the application's limits."""

    cpus: float
    memory: int
    resources: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class News:
    """What has happened to a master's containers. It is false if nothing has."""

    headroom: Headroom
    granted: list[Grant] = field(default_factory=list)
    completed: list[Completion] = field(default_factory=list)
    preempting: list[Notice] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.granted or self.completed or self.preempting)


def decode[T](kind: type[T], answer: dict[str, Any]) -> T:
    """Builds one of the classes above from JSON, ignoring fields that a newer node has added."""
    assert is_dataclass(kind)
    given = ((each, answer.get(each.metadata.get("json", each.name))) for each in fields(kind))
    return kind(**{each.name: _decode_value(each.type, value) for each, value in given if value is not None})


def _decode_value(hint: Any, value: Any) -> Any:
    if isinstance(hint, UnionType):
        return _decode_value(get_args(hint)[0], value)
    if get_origin(hint) is list:
        return [_decode_value(get_args(hint)[0], item) for item in value]
    if hint is datetime:
        return datetime.fromisoformat(value)
    return decode(hint, value) if isinstance(hint, type) and is_dataclass(hint) else value
