"""The program that runs an executor's call in its container. It needs nothing there but Python.

The script is a #! line, two pickles (where to look for modules, and the pickled call), and a zip archive with this
file as __main__.py and cloudpickle. Standard output gets MARK and two pickles: a traceback or None, and what was raised
or returned.

It keeps to syntax that an older Python can read, to tell the user that it is the wrong one.
"""

import os
import pickle
import sys
from types import ModuleType

MARK = b"\0covey outcome\0"
"""Sets the outcome apart from whatever Python's start, or a wrapper around it, has printed."""


def import_cloudpickle() -> ModuleType:
    """Its imports take longer than Python's start, so they are put off. Those of the call stay as they are."""
    mode = sys.get_lazy_imports()
    sys.set_lazy_imports("all")
    try:
        __import__("cloudpickle")
    finally:
        sys.set_lazy_imports(mode)
    return sys.modules["cloudpickle"]


def dump(value: object) -> bytes:
    if "cloudpickle" not in sys.modules:
        try:
            return pickle.dumps(value)
        except Exception:
            pass
    return bytes(import_cloudpickle().dumps(value))


def run_call() -> bytes:
    try:
        with open(sys.argv[0], "rb") as script:  # noqa: PTH123 - pathlib is slow to import
            script.readline()
            sys.path += [folder for folder in pickle.load(script) if folder not in sys.path]
            call = pickle.load(script)
        if b"cloudpickle" in call:
            import_cloudpickle()
        function, args, kwargs = pickle.loads(call)
        return pickle.dumps(None) + dump(function(*args, **kwargs))
    except BaseException as error:
        import traceback

        try:
            raised = dump(error)
        except Exception as obstacle:
            raised = pickle.dumps(pickle.PicklingError(f"the call raised {error!r}, which cannot be sent: {obstacle}"))
        return pickle.dumps(traceback.format_exc()) + raised


def main() -> None:
    here, wanted = f"{sys.version_info.major}.{sys.version_info.minor}", sys.argv.pop()
    if here != wanted:
        sys.exit(f"{sys.executable} is Python {here}, but the call was made by {wanted}; set the executor's `python`")
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "wb") as outcome:
        os.dup2(2, 1)
        sys.stdout = sys.stderr  # one buffer keeps the call's prints in order, and loses none in a crash
        outcome.write(MARK + run_call())


if __name__ == "__main__":
    main()
