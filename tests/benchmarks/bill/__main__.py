"""The bill: what the same agent runs cost with warmprefix and with its peers. See docs/bill.md.

A trace is a file that `warmprefix replay` reads, of 10 steps or more. Without `--scenario`, each disturbance also runs
alone. `--peers-from` takes the slow peers from a saved file, which holds while the benchmark, the emulator and the
traces are unchanged. Each peer gets an environment under `~/.cache/warmprefix/bill`, and runs without telemetry, on
loopback only.

Everyone sends a trace's inputs and gets its replies, 20 seconds apart, with a short block of rules and one tool that is
never called. Entries last 5 minutes, and on OpenAI 30. The benchmark stops if a request is refused, if a contestant
makes an extra call or writes for another lifetime, or if a request lacks the latest status, rule, tool or summary.

The disturbances:

- Status, at every step: a plan and a progress line, about 100 tokens. A line or two change.
- Shuffle, at 10% of the steps: the tools arrive in another order from then on.
- Tools, at 20% and 50%: a tool is added, and then another is removed.
- Pauses, at 30% and 80%: seven minutes pass.
- Rules, at 40%: one of eight rules changes.
- Restart, at 50%: the conversation is saved, and rebuilt within the same process.
- Fan-out, at 60%: after two idle hours, eight side questions are sent at once.
- Compaction, at 70%: all but the last two steps become one summary, the same for everyone.

warmprefix has three layers and a journal, and never calls `prewarm()`. It calls `set_tools`, `compact`, `refresh` after
the rules edit, and `ask` from eight threads, whose replies take half a second. Tuned, it adds
`Autopilot(clear_results=False, compact=False)`.

The peers are driven one request at a time. None coordinates parallel requests, so the emulator treats their eight as
simultaneous. Left alone, each has its documented caching switch on and uses its own summariser, if it has one.

Tuned, in `peers/`, they sort their tools, place markers and keys, append changed rules and tools, keep a removed tool
declared, and summarise from the cache. The status is either kept in the history or sent for one request, whichever is
cheaper. When told what is coming, they repeat the last request before the fan-out, and four minutes into a pause. None
uses an explicit Gemini cache, which would turn off implicit caching of the history.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.bill.command import main

if __name__ == "__main__":
    main()
