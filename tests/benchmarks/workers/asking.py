"""Different questions under one long prompt, sent to an emulator on loopback."""

import asyncio
import secrets
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import anthropic

from support import RULES
from warmprefix import Conversation, Layer
from warmprefix_optimize import optimize
from warmprefix_testing import Emulator

MODEL = "claude-opus-5-5"


class Job(NamedTuple):
    url: str
    rules: str
    way: str = "Conversation"
    """Or `optimize`."""
    asynchronous: bool = False


def new_rules() -> str:
    """A prompt that is cold everywhere."""
    return f"You work for {secrets.token_urlsafe()}.\n{RULES}"


def new_client(job: Job) -> Any:
    client_class = anthropic.AsyncAnthropic if job.asynchronous else anthropic.Anthropic
    client = client_class(api_key="dummy", base_url=job.url, max_retries=0, timeout=120)
    return optimize(client) if job.way == "optimize" else client


def ask(job: Job, client: Any) -> Any:
    """A new question each time."""
    question = f"What is {secrets.token_hex()}?"
    if job.way == "optimize":
        messages = [{"role": "user", "content": question}]
        return client.messages.create(model=MODEL, max_tokens=99, system=job.rules, messages=messages)
    chat = Conversation(f"anthropic:{MODEL}", client=client, layers=[Layer(id="rules", render=job.rules)])
    return chat.asend(question) if job.asynchronous else chat.send(question)


def ask_at_once(job: Job, count: int) -> None:
    async def in_tasks() -> None:
        async with new_client(job) as client:
            await asyncio.gather(*(ask(job, client) for _ in range(count)))

    if job.asynchronous:
        asyncio.run(in_tasks())
    else:
        with new_client(job) as client, ThreadPoolExecutor(count) as pool:
            list(pool.map(lambda _: ask(job, client), range(count)))


def writes(emulator: Emulator) -> int:
    """How many requests paid for the prompt."""
    return sum(each.status == 200 and each.cached_tokens < each.input_tokens / 2 for each in emulator.exchanges)
