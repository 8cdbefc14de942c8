"""The bill of a client that knows the future, and may set any number of markers.

Every prompt is cut at its line ends, from the model's minimum on. Each stretch is then billed by itself, at the
cheapest series of plain sends, writes and reads over the times at which its prefix is sent.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from hashlib import blake2b
from math import ceil, inf

from warmprefix.toolkit import find_profile

from .reading import Block, blocks_of, history_of
from .stage import READ_PRICE, WRITE_PRICES
from .traffic import Json, Sequence

BYTES_PER_TOKEN = 4
MEDIA_TOKENS = 1000
CLAUDE_LIFETIMES = (300, 3600)
GPT_LIFETIMES = (1800,)  # Not the 12 hours: how long a prompt is kept is the user's choice.


def limit(sequence: Sequence) -> float:
    times = defaultdict(list)
    for request, blocks in zip(sequence.requests, whole_prompts(sequence), strict=True):
        model = request.body["model"]
        for prefix, tokens in stretches(blocks, find_profile(model).min_cache_tokens):
            times[model, prefix, tokens].append(request.time)

    total = 0.0
    for (model, prefix, tokens), sent in times.items():
        if prefix is None:
            total += tokens * len(sent)
        elif "claude" in model:
            total += tokens * cheapest(tuple(sent), CLAUDE_LIFETIMES)
        else:
            total += tokens * cheapest(tuple(sent), GPT_LIFETIMES)
    return total


def whole_prompts(sequence: Sequence) -> Iterator[list[Block]]:
    """Each request's blocks, with those that the server holds for it."""
    held: dict[str, tuple[Json, list[Json]]] = {}  # By the reply's id: the fields that carry over, and the history.
    for request in sequence.requests:
        body = request.body
        previous_id = body.get("previous_response_id") or (body.get("thread") or {}).get("previous_message_id")
        fields, history = held.get(previous_id, ({}, []))
        history = history + history_of(body)
        body = body | fields | {"messages": history}
        yield list(blocks_of(body))
        if request.reply and "thread" in body:
            fields = {"system": body.get("system"), "tools": body.get("tools")}
            held[request.reply["id"]] = fields, [*history, message_of(request.reply)]
        elif request.reply:
            held[request.reply["id"]] = {}, history + items_of(request.reply)


def message_of(reply: Json) -> Json:
    content = [{"type": "text", "text": reply["text"]}]
    for name, arguments, call_id in reply["tool_calls"]:
        content.append({"type": "tool_use", "id": call_id, "name": name, "input": json.loads(arguments)})
    return {"role": "assistant", "content": content}


def items_of(reply: Json) -> list[Json]:
    items = [{"role": "assistant", "content": reply["text"]}]
    for name, arguments, call_id in reply["tool_calls"]:
        items.append({"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments})
    return items


def stretches(blocks: list[Block], minimum: int) -> Iterator[tuple[bytes | None, int]]:
    """The hash of the prompt up to each stretch's end, and its tokens. A prompt under the minimum has no hash."""
    done = end = 0
    for prefix, end in line_ends(blocks):
        if end >= minimum:
            yield prefix, end - done
            done = end
    if end < minimum:
        yield None, end


def line_ends(blocks: list[Block]) -> Iterator[tuple[bytes, int]]:
    """The hash and the tokens of the prompt, before each line break and at each block's end."""
    prefix = blake2b(digest_size=16)
    tokens = 0
    for block in blocks:
        prefix.update(f"\0{block.kind}\0{block.label}\0".encode())
        if block.kind == "media":
            tokens += MEDIA_TOKENS
        size = 0
        for line in re.split(b"(?=\n)", block.text.encode()):
            prefix.update(line)
            size += len(line)
            yield prefix.digest(), tokens + ceil(size / BYTES_PER_TOKEN)
        tokens += ceil(size / BYTES_PER_TOKEN)


@cache
def cheapest(times: tuple[float, ...], lifetimes: tuple[int, ...]) -> float:
    """The least that one token costs, if it is sent at these times."""
    costs = {0: 0.0}  # By the lifetime of the entry that the last request left, or 0 for none.
    last = -inf
    for time in times:
        best = min(costs.values())
        following = {0: best + 1}
        for lifetime in lifetimes:
            following[lifetime] = best + WRITE_PRICES[lifetime]
            if time - last < lifetime:
                following[lifetime] = min(following[lifetime], costs[lifetime] + READ_PRICE)
        costs, last = following, time
    return min(costs.values())
