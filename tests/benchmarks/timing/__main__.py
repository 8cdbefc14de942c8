"""What keep-warm pings save on the timing of real conversations. See docs/bill.md.

FILE is a CSV file with a row for each request: `session`, `t` (its start, in seconds), `input_tokens`, `shared_tokens`
(with the request before), `calls_tools` (0 or 1) and optionally `duration`.

The shipped `Conversation`, autopilot and scheduler run against a biller that caches every prompt whole. Shared tokens
are read while the entry lives, counted from the start of the last request or ping. The rest is written at 1.25, or at 2
for an hour, and a ping reads the whole last prompt.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.timing.command import main

if __name__ == "__main__":
    main()
