"""The CPU of a send on an open conversation, and of opening, sending and closing it."""

import time
from collections.abc import Callable, Iterator
from statistics import median

from warmprefix import Conversation, Layer
from warmprefix.toolkit import forget_conversations
from warmprefix_sql import Store

from .stores import MODEL, databases, mock_client

LAYERS = [Layer(id="rules", render="Answer from the handbook. " * 300)]
TEXT = "A message of an ordinary length, about an order that has not arrived. " * 6
ROUNDS = 21


def milliseconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return 1000 * (time.process_time() - began)


def measure(store: Store, messages: int, rounds: int = ROUNDS) -> list[float]:
    """The history is made by real sends, so that it has a record for each."""
    client = mock_client()

    def opened() -> Conversation:
        return Conversation(MODEL, layers=LAYERS, client=client, journal=store.journal(f"chat-{messages}"))

    def turn() -> None:
        with opened() as chat:
            chat.send(TEXT)

    with opened() as chat:
        for _ in range(messages // 2):
            chat.send(TEXT)
    sends, turns, first_turns = [], [], []
    for _ in range(rounds):
        with opened() as chat:
            sends.append(milliseconds(lambda: chat.send(TEXT)))
        turns.append(milliseconds(turn))
    for _ in range(3):
        forget_conversations()
        first_turns.append(milliseconds(turn))
    return [median(sends), median(turns), median(first_turns)]


def table() -> Iterator[str]:
    yield "| CPU, ms | Messages | Send | Reopen, send, close | The same, first time |"
    yield "|---|--:|--:|--:|--:|"
    for name, url in databases():
        with Store(url) as store:
            for messages in (200, 2000):
                yield f"| {name} | {messages:,} | {' | '.join(f'{each:.1f}' for each in measure(store, messages))} |"
