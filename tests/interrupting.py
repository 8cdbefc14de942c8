"""Ctrl-C at a chosen point inside the core."""

import signal
import sys
from itertools import count


def interrupted(action, moment):
    """Run `action`, with a real SIGINT as the core's nth built-in call returns. False if it ends before that."""
    calls = count(1)

    def watch(frame, event, argument):
        in_core = frame.f_globals.get("__name__", "").startswith("warmprefix.")
        if event == "c_return" and in_core and next(calls) == moment:
            signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(watch)
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False
