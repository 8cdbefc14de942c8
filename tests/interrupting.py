"""Ctrl-C at a chosen point."""

import signal
import sys
from itertools import count


def returns_to_core(frame, event):
    return event == "c_return" and frame.f_globals.get("__name__", "").startswith("warmprefix.")


def interrupted(action, moment, is_point=returns_to_core):
    """Run `action`, with a real SIGINT at the nth profiler event that `is_point` takes. False if it ends before."""
    points = count(1)

    def watch(frame, event, argument):
        if is_point(frame, event) and next(points) == moment:
            signal.raise_signal(signal.SIGINT)

    try:
        sys.setprofile(watch)
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False
