"""The process in which the user's program runs. It imports nothing of the command line."""

import json
import runpy
import sys
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import TracebackType
from typing import Literal, NamedTuple

from warmprefix_optimize import optimize_all
from warmprefix_record import watch_all

from .commands import OTHER_PYTHON
from .console_scripts import script_path
from .estimate import OPTIMIZE, PIN_SYSTEM, note_estimates
from .unseen import add_note, note_unseen
from .workers import cover_workers

Kind = Literal["file", "module", "command"]


class Job(NamedTuple):
    target: str
    kind: Kind
    folder: str
    """For this run alone. It is deleted after the report."""
    log: str
    bodies: bool
    optimize: bool
    pin_system: bool

    def command(self, arguments: list[str]) -> list[str]:
        # With -P the working folder cannot shadow our imports. The program gets its own path afterwards.
        return [sys.executable, "-P", "-m", "warmprefix_cli.running", json.dumps(self), *arguments]


def install_hooks(job: Job) -> None:
    """Runs once in the program's process, and once in each worker that is not a fork."""
    is_scratch = Path(job.log).is_relative_to(job.folder)
    watch_all(job.log, bodies=job.bodies, create=not is_scratch)
    note_unseen(job.folder)
    is_off = {OPTIMIZE: not job.optimize, PIN_SYSTEM: not job.pin_system}
    note_estimates(job.folder, [flag for flag in is_off if is_off[flag]])
    if job.optimize:
        optimize_all(pin_system=job.pin_system)
    cover_workers(partial(install_hooks, job), partial(add_note, job.folder, OTHER_PYTHON))


def main() -> None:
    job = Job(*json.loads(sys.argv[1]))
    install_hooks(job)

    sys.argv = [job.target, *sys.argv[2:]]
    try:
        _run_as_main(job)
    except Exception as error:
        traceback = _without_our_frames(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        sys.exit(1)


def _run_as_main(job: Job) -> None:
    if job.kind == "command":
        sys.argv[0] = script_path(job.target, job.folder)
        sys.exit(entry_points(group="console_scripts")[job.target].load()())
    elif job.kind == "module":
        sys.path.insert(0, str(Path.cwd()))
        runpy.run_module(job.target, run_name="__main__", alter_sys=True)
    else:
        sys.path.insert(0, str(Path(job.target).resolve().parent))
        runpy.run_path(job.target, run_name="__main__")


def _without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    while traceback and traceback.tb_frame.f_globals.get("__file__") in (__file__, runpy.__file__):
        traceback = traceback.tb_next
    return traceback
