"""`warmprefix run`."""

import shutil
import signal
import subprocess
import tempfile
from contextlib import chdir
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated

import typer

from warmprefix import WarmprefixError

from .explain_command import print_explanation
from .running.child import Job, Kind
from .running.estimate_lines import estimate_lines
from .running.unseen import unseen_line
from .terminal import InputError, err, printable

CONTEXT_SETTINGS = {"allow_interspersed_args": False}
"""Whatever follows the script's name is the script's."""

_SCRATCH = "this-run"
_NO_REQUESTS = (
    "warmprefix saw no model request succeed. It sees the Anthropic, OpenAI and Gemini SDKs, boto3 and httpx, "
    "in the program and in its forks and multiprocessing workers."
)


def run(
    script: Annotated[str, typer.Argument(help="A Python file, an installed Python command, or with -m a module.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="Passed on to it.", show_default=False)] = None,
    is_module: Annotated[bool, typer.Option("-m", help="Run a module, as python -m does.")] = False,
    optimize: Annotated[bool, typer.Option("--optimize", help="Cache what requests are seen to repeat.")] = False,
    pin_system: Annotated[
        bool, typer.Option("--pin-system", help="Also move the system prompt's changing lines behind the history.")
    ] = False,
    log: Annotated[Path | None, typer.Option(help="Append the requests to this file, for explain.")] = None,
    bodies: Annotated[bool, typer.Option("--bodies", help="Record prompts too, to quote what changed.")] = False,
) -> None:
    """Run a Python program unedited, and explain its cache misses on stderr when it exits.

    The program runs in this command's own Python environment, and its exit status is passed on.
    """
    kind: Kind = "module" if is_module else _kind_of(script)
    with tempfile.TemporaryDirectory(prefix="warmprefix-") as temporary:
        folder = Path(temporary, "running")
        folder.mkdir()
        scratch = folder / _SCRATCH
        path = log.expanduser().absolute() if log else scratch
        earlier_bytes = _prepare_log(path)
        job = Job(script, kind, str(folder), str(path), bodies, optimize or pin_system, pin_system)
        status = _wait_for(job.command(arguments or []))
        try:
            # Workers that outlive the program lose their way to the folder, so none writes while it is deleted.
            ended = folder.rename(Path(temporary, "ended"))
            with chdir(ended):  # So that the report does not name a folder that is about to go.
                requests = _lines_after(earlier_bytes, path, Path(_SCRATCH)) if log else Path(_SCRATCH)
                _report(requests, job._replace(folder=str(ended)))
        except (WarmprefixError, OSError) as error:
            err.print(f"There is no report: {printable(error)}")  # The status is still the program's.
    raise typer.Exit(status)


def _kind_of(script: str) -> Kind:
    path = Path(script)
    is_command = script in entry_points(group="console_scripts").names
    # A command often has the name of its package, which may be a folder here.
    if is_command and not path.is_file():
        return "command"
    if path.exists():
        return "file"
    if shutil.which(script):
        raise InputError(
            f"{script} is not a Python command of this environment. If it is written in Python, "
            "install warmprefix-cli beside it, and run it from there."
        )
    raise InputError(f"There is no file {script}. Give a Python file, an installed command, or -m and a module.")


def _prepare_log(path: Path) -> int:
    """Fail before the program has spent anything. Returns how much the file already holds."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with path.open("ab") as file:
            return file.tell()
    except OSError as error:
        raise InputError(f"Cannot write the log {path}: {error.strerror}.") from None


def _wait_for(command: list[str]) -> int:
    """The exit status, as a shell gives it."""
    with subprocess.Popen(command, close_fds=False) as child:
        # The terminal sends Ctrl-C to the program too. We stay for the report.
        on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        on_terminate = signal.signal(signal.SIGTERM, lambda *_: child.terminate())
        try:
            status = child.wait()
        finally:
            signal.signal(signal.SIGINT, on_interrupt)
            signal.signal(signal.SIGTERM, on_terminate)
    return status if status >= 0 else 128 - status


def _lines_after(start: int, log: Path, scratch: Path) -> Path:
    """A file of this run's requests alone."""
    if not start:
        return log
    with log.open("rb") as source, scratch.open("wb") as copy:
        source.seek(start)
        shutil.copyfileobj(source, copy)
    return scratch


def _report(log: Path, job: Job) -> None:
    unseen = unseen_line(job.folder)
    if not log.stat().st_size:
        err.print(" ".join(filter(None, [_NO_REQUESTS, unseen])))
        return
    err.print()
    causes = print_explanation(log, optimized=job.optimize, pinned=job.pin_system)
    lines = estimate_lines(job.folder)
    if not job.bodies and any(total.worst_loss.at for total in causes):
        lines.insert(0, "Add --bodies to see the text that changed.")
    if unseen:
        lines.insert(0, unseen)
    if lines:
        err.print("\n" + "\n".join(lines))
