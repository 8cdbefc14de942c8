"""Asking git about a folder: briefly, without locks, and without running anything that a repository names."""

import os
import re
import subprocess
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

MAX_OUTPUT_BYTES = 2**16
_STATUS = "status --porcelain=v2 --branch --ahead-behind --untracked-files=normal --no-renames"
_NO_SUBMODULE_STATUS = "--ignore-submodules=dirty"  # Each submodule has a configuration of its own.


@dataclass(frozen=True)
class Status:
    branch: str
    """Empty on a detached HEAD."""
    dirty: bool | None = None
    ahead: int = 0
    behind: int = 0


def repository_root(folder: Path) -> Path | None:
    return next((place for place in (folder, *folder.parents) if (place / ".git").exists()), None)


def status(folder: Path, timeout: float) -> Status | None:
    """None outside a repository or without git. Where the status takes too long, only the branch."""
    deadline = time.monotonic() + timeout
    branch = _git(folder, deadline, "branch --show-current", {}) if repository_root(folder) else None
    if branch is None:
        return None
    branch = branch.strip()
    overrides = _without_filters(folder, deadline)
    output = None if overrides is None else _git(folder, deadline, f"{_STATUS} {_NO_SUBMODULE_STATUS}", overrides)
    if output is None:
        return Status(branch)
    counts = re.search(r"^# branch\.ab \+(\d+) -(\d+)$", output, re.M)
    dirty = re.search(r"^[12u?] ", output, re.M) is not None
    return Status(branch, dirty, *map(int, counts.groups() if counts else ()))


def _without_filters(folder: Path, deadline: float) -> dict[str, str] | None:
    """Settings that turn off the filter programs, which `git status` runs on touched files. None if unsure."""
    listing = _git(folder, deadline, "config --list --name-only --null", {}, whole=True)
    return None if listing is None else {key: "" for key in listing.split("\0") if key.startswith("filter.")}


def _git(folder: Path, deadline: float, command: str, settings: Mapping[str, str], whole: bool = False) -> str | None:
    """The start of git's output, or None if git fails, is late, or says too much to give it `whole`."""
    # Inherited variables, such as a git hook's GIT_DIR, would point git at another repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    # With no protocol allowed, a partial clone cannot fetch what it lacks.
    environment |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_ALLOW_PROTOCOL": "none", "GIT_CONFIG_COUNT": str(len(settings) + 1)}
    for n, (key, value) in enumerate({"core.fsmonitor": "", **settings}.items()):
        environment |= {f"GIT_CONFIG_KEY_{n}": key, f"GIT_CONFIG_VALUE_{n}": value}
    try:
        process = subprocess.Popen(
            # --config-env is as old as GIT_CONFIG_COUNT, so a git that would ignore the settings refuses to run.
            ["git", "--config-env=core.fsmonitor=GIT_CONFIG_VALUE_0", "-C", folder, *command.split()],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
    except OSError:
        return None
    outputs: list[str] = []

    def read() -> None:
        with process:
            assert process.stdout is not None
            data = process.stdout.read(MAX_OUTPUT_BYTES)
            cut = len(data) == MAX_OUTPUT_BYTES
            if (cut and not whole) or (not cut and process.wait() == 0):
                outputs.append(os.fsdecode(data))
            process.kill()

    # In a thread, as a pipe has no timeout and a wrapper's child may keep it open.
    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    reader.join(max(deadline - time.monotonic(), 0))
    process.kill()
    return outputs[0] if outputs else None
