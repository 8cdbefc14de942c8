"""A real prefix cache. Run it with `tests/llama/with-server MODEL.gguf uv run pytest tests/llama -s`."""

import os
import uuid
from itertools import pairwise

import pytest

from support import RULES, TOOLS, results
from warmprefix import Conversation, Layer
from warmprefix_cli.targets import server_client

URL = os.environ.get("WARMPREFIX_LLAMA_URL")
LIMITS = {"anthropic": "max_tokens", "openai": "max_output_tokens", "openai-chat": "max_tokens"}
CALL = {"id": "call_1", "function": {"name": "read", "arguments": '{"path": "a.py"}'}}


@pytest.mark.skipif(not URL, reason="needs a llama.cpp server")
@pytest.mark.parametrize("provider", LIMITS)
def test_each_request_reads_the_one_before(provider):
    replies = []
    chat = Conversation(
        f"{provider}:local",
        layers=[
            Layer(id="rules", render=f"Run {uuid.uuid4()}.\n{RULES[:2000]}"),
            Layer(id="status", priority=900, render=lambda _: f"Step {len(replies)}."),
        ],
        tools=TOOLS,
        # A model this small calls no tool by itself.
        history=[{"role": "user", "content": "Read a.py."}, {"role": "assistant", "tool_calls": [CALL]}],
        client=server_client(provider, URL),
        options={LIMITS[provider]: 16, "temperature": 0},
    )
    for step in range(6):
        given = results(chat, "print('hello')") or "What next?"
        if step % 2:
            with chat.stream(given) as stream:
                replies.append(stream.reply)
        else:
            replies.append(chat.send(given))
    shares = [now.usage.cached_input_tokens / last.usage.input_tokens for last, now in pairwise(replies)]
    print(provider, [f"{share:.1%}" for share in shares])
    assert min(shares) >= 0.95
    assert [reply.verdict for reply in replies[1:]] == ["hit"] * 5
