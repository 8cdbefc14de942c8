"""Asking git about a folder: briefly, without locks, and without running anything that a repository names."""

import os
import re
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

MAX_OUTPUT_BYTES = 2**16

_STATUS_COMMAND = (
    "status --porcelain=v2 --branch --ahead-behind --untracked-files=normal --no-renames "
    "--ignore-submodules=dirty"  # Each submodule has a configuration of its own.
)
# They say where the user's settings are, and so the global list of what to ignore.
_KEPT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_AHEAD_AND_BEHIND = re.compile(r"^# branch\.ab \+(?P<ahead>\d+) -(?P<behind>\d+)$", re.MULTILINE)
_CHANGED_FILE = re.compile(r"^[12u?] ", re.MULTILINE)


@dataclass(frozen=True)
class Status:
    branch: str
    """Empty on a detached HEAD."""
    dirty: bool | None = None
    """None where git did not say in time."""
    ahead: int = 0
    behind: int = 0


@dataclass(frozen=True)
class Output:
    text: str
    truncated: bool


def repository_root(folder: Path) -> Path | None:
    """The nearest folder at or above `folder` that has a .git."""
    for place in (folder, *folder.parents):
        if (place / ".git").exists():
            return place
    return None


def status(folder: Path, timeout: float) -> Status | None:
    """None outside a repository or without git. Where the status takes too long, only the branch."""
    deadline = time.monotonic() + timeout
    if repository_root(folder) is None:
        return None
    current = run(folder, deadline, ["branch", "--show-current"], {})
    if current is None:
        return None
    branch = current.text.strip()

    no_filters = _settings_without_filters(folder, deadline)
    if no_filters is None:
        return Status(branch)
    output = run(folder, deadline, _STATUS_COMMAND.split(), no_filters)
    if output is None:
        return Status(branch)

    dirty = _CHANGED_FILE.search(output.text) is not None
    counts = _AHEAD_AND_BEHIND.search(output.text)
    if counts is None:
        return Status(branch, dirty)
    return Status(branch, dirty, ahead=int(counts["ahead"]), behind=int(counts["behind"]))


def _settings_without_filters(folder: Path, deadline: float) -> dict[str, str] | None:
    """Settings that turn off the filter programs, which `git status` runs on touched files. None if unsure."""
    listing = run(folder, deadline, ["config", "--list", "--name-only", "--null"], {})
    if listing is None or listing.truncated:
        return None
    return {key: "" for key in listing.text.split("\0") if key.startswith("filter.")}


def _environment(settings: Mapping[str, str]) -> dict[str, str]:
    # Inherited variables, such as a git hook's GIT_DIR, would point git at another repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {name: os.environ[name] for name in _KEPT_VARIABLES if name in os.environ}
    environment["GIT_OPTIONAL_LOCKS"] = "0"
    environment["GIT_ALLOW_PROTOCOL"] = "none"  # So a partial clone cannot fetch what it lacks.

    settings = {"core.fsmonitor": "", **settings}
    environment["GIT_CONFIG_COUNT"] = str(len(settings))
    for index, (key, value) in enumerate(settings.items()):
        environment[f"GIT_CONFIG_KEY_{index}"] = key
        environment[f"GIT_CONFIG_VALUE_{index}"] = value
    return environment


def run(
    folder: Path,
    deadline: float,
    arguments: Sequence[str],
    settings: Mapping[str, str],
    *,
    looks_up: bool = True,
    good_codes: Sequence[int] = (0,),
) -> Output | None:
    """The start of git's output, or None if git fails or is late. `looks_up` allows a repository above `folder`."""
    environment = _environment(settings)
    if not looks_up:
        environment["GIT_CEILING_DIRECTORIES"] = str(folder.parent)
    try:
        process = subprocess.Popen(
            # --config-env is as old as GIT_CONFIG_COUNT, so a git that would ignore the settings refuses to run.
            ["git", "--config-env=core.fsmonitor=GIT_CONFIG_VALUE_0", "-C", folder, *arguments],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except OSError:
        return None
    output: Output | None = None

    def read() -> None:
        nonlocal output
        with process:
            assert process.stdout is not None
            data = process.stdout.read(MAX_OUTPUT_BYTES)
            truncated = len(data) == MAX_OUTPUT_BYTES
            if truncated or process.wait() in good_codes:
                output = Output(os.fsdecode(data), truncated)
            process.kill()

    # In a thread, as a pipe has no timeout and a wrapper's child may keep it open.
    reader = threading.Thread(target=read, daemon=True)
    try:
        reader.start()
        reader.join(max(deadline - time.monotonic(), 0))
    finally:
        process.kill()
    return output
