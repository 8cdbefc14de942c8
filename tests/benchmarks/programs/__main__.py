"""What `optimize` saves on programs' traffic, and what it costs. See docs/programs.md.

Captured requests, in the format of `traffic.py`, are replayed into the strict emulator, whose caches always hit on an
intact prefix. A run fails if a request is refused, or if the model would read other words or roles. Beside the captures
there are the same runs with made-up pauses, reminders and clocks, one after another and interleaved, and some made-up
single requests. `limit.py` defines the limit.

--estimates: Sets two estimates beside each real saving: what `--optimize` would save, and what it saved. Both take
their shares of a prompt from its bytes, so a real tokenizer adds to their error.

--cpu: The median of 15 steps of a growing history, on a transport that answers at once, over one `json.loads` and
`json.dumps` of the request.

--memory: Each conversation has two requests, with a system prompt and a tool that no other has.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.programs.command import main

if __name__ == "__main__":
    main()
