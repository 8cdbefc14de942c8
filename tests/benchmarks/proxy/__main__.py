"""What the proxy costs and saves, beside headroom and the litellm proxy. See docs/proxy.md.

Each flag prints one table. The upstream is the emulator or a stand-in for it. headroom runs without its store of
replies and the compressor that needs a model, and litellm with its automatic markers; `--no-peers` leaves both out.
The benchmark needs Linux: it installs others' programs, and runs them in a network namespace with loopback alone.

CPU is the mean over 40 requests to the Messages API of a growing history of 480 KB, with the report's work. The JSON
round trip is timed in turn with the requests, and `--api` measures the other APIs.

The streams have requests of 70 KB and go in lockstep, so one event held back would stall them all.

For memory, each conversation has its own prompt and tool, and two requests. At each point the totals of
`/report.json` and `/metrics` are compared with the upstream's.

The captured traffic is not in this repository: give your own with `--traffic`.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.proxy.command import main

if __name__ == "__main__":
    main()
