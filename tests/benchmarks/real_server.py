"""Cached share and prefill time of the three layouts on llama.cpp, as the server reports them.

tests/llama/with-server MODEL.gguf uv run python tests/benchmarks/real_server.py
"""

import os
import uuid

import httpx2
import openai

from warmprefix_cli.replaying import LAYOUTS, play
from warmprefix_cli.traces import SAMPLE, read_trace


def measure(layout):
    prefill_ms = []

    def keep_timing(response):
        response.read()
        prefill_ms.append(response.raise_for_status().json()["timings"]["prompt_ms"])

    http_client = httpx2.Client(event_hooks={"response": [keep_timing]}, timeout=600)
    client = openai.OpenAI(
        api_key="dummy", base_url=os.environ["WARMPREFIX_LLAMA_URL"] + "/v1", http_client=http_client
    )
    usage = play(read_trace(SAMPLE), layout, "openai-chat:local", client, salt=f"Run {uuid.uuid4().hex[:8]}.").usage
    return f"{usage.input_tokens:,} | {usage.cache_hit_ratio:.1%} | {sum(prefill_ms[1:]) / 1000:.1f}"


if __name__ == "__main__":
    print("| Layout | Input tokens | Cached share | Prefill after the first request, s |\n|---|--:|--:|--:|")
    for layout in reversed(LAYOUTS):
        print(f"| {LAYOUTS[layout]} | {measure(layout)} |", flush=True)
