"""Running a program as if we were not there: each signal reaches it once, and its status is ours."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from queue import SimpleQueue
from typing import NamedTuple, NoReturn

_NAMES = ("SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGUSR1", "SIGUSR2")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_ECHO_UNTIL_SIGNALLED = f"trap exit {' '.join(name[3:] for name in _NAMES)}; while read -r _; do echo; done"
_SECONDS_TO_REACH_ALL = 0.05  # A service manager signals one process after another.


class Ending(NamedTuple):
    status: int
    """As a shell gives it."""
    by_ctrl_c: bool = False

    def pass_on(self) -> NoReturn:
        """A shell script stops at Ctrl-C only if its command died of the signal, and not if that merely exited."""
        if self.by_ctrl_c:
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
        sys.exit(self.status)


def run_to_end(
    command: list[str], environment: Mapping[str, str] | None = None, on_start: Callable[[], None] = lambda: None
) -> Ending:
    """Raises `OSError` if the program cannot be started."""
    events: SimpleQueue[int | None] = SimpleQueue()
    ignored = [number for number in _SIGNALS if signal.getsignal(number) is signal.SIG_IGN]
    with (
        _catching([number for number in _SIGNALS if number not in ignored], events),
        subprocess.Popen(command, env=environment, close_fds=False) as child,
        _catching(ignored, events),  # Only now, so that the program inherits them as ignored.
        closing(_Bystander()) as bystander,
    ):
        on_start()
        threading.Thread(target=_tell_of_end, args=(child, events), daemon=True).start()
        group_was_signalled = False
        while (number := events.get()) is not None:
            # The bystander starts after the program, so a very early signal shows only in the program's death.
            group_was_signalled = bystander.was_signalled() or child.poll() == -number
            if not group_was_signalled:
                child.send_signal(number)
        if child.returncode >= 0:
            return Ending(child.returncode)
        by_ctrl_c = child.returncode == -signal.SIGINT and (group_was_signalled or bystander.was_signalled())
        return Ending(128 - child.returncode, by_ctrl_c)


def _tell_of_end(child: subprocess.Popen[bytes], events: SimpleQueue[int | None]) -> None:
    child.wait()
    events.put(None)


@contextmanager
def _catching(numbers: list[int], events: SimpleQueue[int | None]) -> Iterator[None]:
    before = {number: signal.signal(number, lambda caught, _: events.put(caught)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Bystander:
    """An idle process of our group. What it gets, as Ctrl-C or a signal to the group, the program has got too.

    A signal itself does not say whether it was for us alone. Giving the program a group of its own would take the
    terminal from it, or from the rest of a pipeline.
    """

    def __init__(self) -> None:
        self._process = self._start()

    def _start(self) -> subprocess.Popen[bytes] | None:
        if os.name != "posix":
            return None  # A console sends its signals to all.
        pipe = subprocess.PIPE
        return subprocess.Popen(["/bin/sh", "-c", _ECHO_UNTIL_SIGNALLED], bufsize=0, stdin=pipe, stdout=pipe)

    def was_signalled(self) -> bool:
        if self._process is None:
            return True
        assert self._process.stdin and self._process.stdout
        time.sleep(_SECONDS_TO_REACH_ALL)
        with suppress(BrokenPipeError):
            self._process.stdin.write(b"\n")
            if self._process.stdout.read(1):
                return False
        self.close()
        self._process = self._start()
        return True

    def close(self) -> None:
        if self._process:
            self._process.communicate()
