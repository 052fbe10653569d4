"""The program that runs an executor's call in its container. It needs nothing there but Python.

The script is a #! line, two pickles (where to look for modules, and the call), and a zip archive that holds this file
as __main__.py and cloudpickle. Standard output gets MARK and two pickles: a traceback or None, and what was raised or
returned.
"""

import os
import pickle
import sys

MARK = b"\0covey outcome\0"
"""Sets the outcome apart from whatever Python's start, or a wrapper around it, has printed."""


def run_call() -> bytes:
    import cloudpickle  # only now, since it is compiled for the caller's version

    try:
        with open(sys.argv[0], "rb") as script:  # noqa: PTH123 - pathlib is slow to import
            script.readline()
            sys.path += [folder for folder in pickle.load(script) if folder not in sys.path]
            function, args, kwargs = pickle.load(script)
        return pickle.dumps(None) + bytes(cloudpickle.dumps(function(*args, **kwargs)))
    except BaseException as error:
        import traceback

        try:
            raised: bytes = cloudpickle.dumps(error)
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
