"""Work that Ctrl-C must not cut short."""

import contextvars
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import TypeVar

_FOLLOW_UP_SECONDS = 1

Result = TypeVar("Result")


def uninterrupted(work: Callable[[], Result], follow_up: Callable[[Result], object] = lambda _: None) -> None:
    """Do `work`, and then `follow_up` with its result. An interrupt reaches the caller at once, and both still finish.

    Signal handlers run only in the main thread, so from there the two move to another.
    """
    if threading.current_thread() is not threading.main_thread():
        follow_up(work())
        return

    outcome: SimpleQueue[BaseException | None] = SimpleQueue()

    def run() -> None:
        try:
            result = work()
        except BaseException as error:
            outcome.put(error)
            return
        outcome.put(None)
        follow_up(result)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[run], name="warmprefix", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # No thread starts while the interpreter exits.
        follow_up(work())
        return
    failure = outcome.get()
    if failure:
        raise failure
    # Not for ever: the follow-up may need a lock that the caller holds, as when an `on_event` hook makes a request.
    thread.join(_FOLLOW_UP_SECONDS)
