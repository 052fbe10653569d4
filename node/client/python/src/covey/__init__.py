"""The Python client of covey: jobs, application masters, and an executor."""

from covey.client import Client
from covey.errors import (
    ApplicationEnded,
    AskRefused,
    BrokenCluster,
    ContainerFailed,
    CoveyError,
    OutputMissing,
    Unreachable,
)
from covey.master import Master
from covey.results import App, Completion, Grant, Headroom, Job, News, Notice, Output, Outstanding, TaskCounts
lazy from covey.executor import Executor

__all__ = [
    "App",
    "ApplicationEnded",
    "AskRefused",
    "BrokenCluster",
    "Client",
    "Completion",
    "ContainerFailed",
    "CoveyError",
    "Executor",
    "Grant",
    "Headroom",
    "Job",
    "Master",
    "News",
    "Notice",
    "Output",
    "OutputMissing",
    "Outstanding",
    "TaskCounts",
    "Unreachable",
]
