"""What `optimize` keeps, as conversations go by."""

import multiprocessing
import resource
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from hashlib import sha256
from itertools import count

import httpx2

from warmprefix_optimize import conversation, optimize

from .apis import APIS
from .shapes import clock
from .stage import post
from .texts import prose

API = APIS["anthropic"]
TOTALS = [1000, 10_000, 100_000]
RULES_TOKENS = 600  # Over the model's minimum, or there would be nothing to remember.


def peak_megabytes() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def instant_server() -> httpx2.MockTransport:
    """Answers with a tool call and, unlike the emulator, keeps nothing."""
    numbers = count()

    def answer(request: httpx2.Request) -> httpx2.Response:
        serial = sha256(b"%d" % next(numbers)).hexdigest()[:24]
        call = {"type": "tool_use", "id": f"toolu_{serial}", "name": "read", "input": {}}
        return httpx2.Response(200, json={"id": f"msg_{serial}", "role": "assistant", "content": [call]})

    return httpx2.MockTransport(answer)


def converse(client: httpx2.Client, user: int) -> None:
    """Two requests. The tool and every line of the prompt are this user's alone, so that every table fills."""
    rules = prose("Rule", RULES_TOKENS).replace("Rule", f"User {user}, rule")
    history = [API.user(f"Hello, I am user {user}.")]
    for minute in range(2):
        body = API.body(f"You work for user {user}.\n{clock(minute)}\n{rules}", history)
        body["tools"][0]["description"] = f"Read a file of user {user}."
        reply = post(client, API.path, body).json()
        history += [*API.said(reply), API.result(reply, f"The file of user {user} is empty.")]


def growth(totals: list[int], pin_system: bool) -> list[float]:
    """The rise in peak resident size since the first conversation, in MB, at each of these totals."""
    client = optimize(httpx2.Client(transport=instant_server()), pin_system=pin_system)
    converse(client, 0)
    start = peak_megabytes()
    rises = []
    for user in range(1, max(totals) + 1):
        with conversation(user) if user % 2 else nullcontext():
            converse(client, user)
        if user in totals:
            rises.append(peak_megabytes() - start)
    return rises


def table(totals: list[int]) -> Iterator[str]:
    totals = sorted(set(totals))
    yield "| Added peak memory, MB | " + " | ".join(f"{total:,} conversations" for total in totals) + " |"
    yield "|---|" + "--:|" * len(totals)
    for mode in ("default", "pinned"):
        # A peak never falls, so each mode needs a process of its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            rises = process.submit(growth, totals, mode == "pinned").result()
        yield f"| {mode} | " + " | ".join(f"{rise:.1f}" for rise in rises) + " |"
