"""Runs a Python script with a clock that another process moves.

python clocked.py FILE SCRIPT ARGUMENTS...

`time.time` is ahead by the seconds in FILE. The monotonic clock stays, or the event loop's timers would all go off.
"""

import runpy
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    file, real_time = Path(sys.argv[1]), time.time
    time.time = lambda: real_time() + float(file.read_bytes())
    sys.argv = sys.argv[2:]
    runpy.run_path(sys.argv[0], run_name="__main__")
