"""Hooking each Python that the program starts, through a `sitecustomize` module at the head of its `PYTHONPATH`."""

import os
import sys
from pathlib import Path

# Any Python may run this, so it asks little of the language.
_SITECUSTOMIZE = """\
import sys

sys.path[:] = [entry for entry in sys.path if entry != {folder!a}]
try:
    if sys.prefix == {prefix!a}:
        from warmprefix_cli.running.child import Job, install_hooks

        install_hooks(Job(*{job!a}))
finally:
    # The module that this one hides still runs.
    ours = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
"""


def startup_folder(run_folder: str) -> Path:
    return Path(run_folder, "startup")


def cover_workers(run_folder: str, job: tuple[object, ...]) -> None:
    folder = startup_folder(run_folder)
    folder.mkdir()
    source = _SITECUSTOMIZE.format(folder=str(folder), prefix=sys.prefix, job=tuple(job))
    (folder / "sitecustomize.py").write_text(source, encoding="ascii")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
