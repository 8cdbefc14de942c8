"""`optimize` under real frameworks, by the manual's own recipes. See docs/frameworks.md.

Each framework runs in an environment of its own, which uv makes on first use. Telemetry is off, and connections are
limited to loopback. An emulated run fails if a request is refused, is missing or lacks the current time. Any run fails
if warmprefix logs a warning. The manual's own test installs no framework, so only this benchmark runs the recipes.

cache: The agent makes 20 unstreamed requests over two user turns, with tool results of 2 KB. A leaky loop has a clock
at the top of its system prompt and shuffles its tools, and a tidy one changes neither. The framework's own caching is
on throughout: `Caching()`, langchain's middleware, litellm's `enable_anthropic_prompt_caching`, and a
`prompt_cache_key` on OpenAI. The recipe serves its own API, and `optimize_all` the others. `Conversation` is the leaky
loop with the clock as a layer. Bills include notes and output, at the models and prices of docs/bill.md.

run: The leaky loop starts under `warmprefix run`, on its recipe's API, with the framework's default client and its own
caching off. The figures are the report's, and its hit ratio must equal the emulator's own count. Responses stores
requests, so there the clock is not guessed, and its first change is a break.

cpu: Two leaky agents, one plain and one on the recipe, take turns in one process for 31 steps. "Its own" is the median
process CPU of a plain step, without the emulator's. "Added" is the median difference within a pair of steps. The
earlier history is loaded, with tool results of 0.5 KB.

llama: A pydantic-ai agent chats over Chat Completions, plain and under `optimize_all(pin_system=True)`. The sums leave
out the first request, which is cold in both. The seconds are wall time, and only they depend on the machine's load.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from benchmarks.frameworks.command import main

if __name__ == "__main__":
    main()
