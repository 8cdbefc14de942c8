"""Turns that four processes race for on a few keys, while one after another is killed."""

import multiprocessing
import os
import random
import time
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from warmprefix import ConflictError, Conversation
from warmprefix_sql import Store

from .stores import MODEL, databases, mock_client

PROCESSES = 4
KEYS = 5
LEASE_SECONDS = 5  # Short, so that a killed holder's key comes back. One second can lapse on a starved process.
WAIT_SECONDS = 0.05  # Short, so that there are many losers.
TURNS_A_CHAT = 1000  # After so many in all, the race moves to new keys.


def race(url: str, log_path: Path, round_now) -> None:
    """Each thing that happens is a line of the log, in one write, so that a kill loses none."""
    log = os.open(log_path, os.O_WRONLY | os.O_APPEND)

    def note(what: str) -> None:
        os.write(log, f"{what} {turn}\n".encode())

    store, client = Store(url, lease=LEASE_SECONDS), mock_client(lambda: note("paid"))
    for number in count():
        turn = f"{os.getpid()}-{number}"
        journal = store.journal(f"{round_now.value}-{random.randrange(KEYS)}", wait=WAIT_SECONDS)
        try:
            with Conversation(MODEL, client=client, journal=journal) as chat:
                chat.send(turn)
                note("kept")
        except ConflictError:
            note("refused")


def measure(url: str, turns: int, turns_a_kill: int = 250) -> dict[str, float]:
    context = multiprocessing.get_context("spawn")
    round_now = context.RawValue("i", 0)
    with TemporaryDirectory() as folder:
        log = Path(folder, "log")
        log.touch()

        def begin() -> multiprocessing.Process:
            process = context.Process(target=race, args=(url, log, round_now), daemon=True)
            process.start()
            return process

        processes, kills, began = [begin() for _ in range(PROCESSES)], 0, time.monotonic()
        while (kept := log.read_text().count("kept")) < turns:
            if not all(process.is_alive() for process in processes):
                raise RuntimeError("A worker has failed.")
            round_now.value = kept // TURNS_A_CHAT
            if kept // turns_a_kill > kills:
                processes[kills % PROCESSES].kill()
                processes[kills % PROCESSES] = begin()
                kills += 1
            time.sleep(0.1)
        seconds = time.monotonic() - began
        for process in processes:
            process.kill()
            process.join()
        noted: dict[str, set[str]] = {"paid": set(), "kept": set(), "refused": set()}
        for what, turn in map(str.split, log.read_text().splitlines()):
            noted[what].add(turn)

    with Store(url) as store:
        chats = list(map(Conversation.loads, map(store.dumps, store.keys())))
    stored = Counter(message.text for chat in chats for message in chat.messages if message.role == "user")
    return {
        "Turns": len(noted["kept"]),
        "Kills": kills + PROCESSES,
        "Lost": len(noted["kept"] - stored.keys()),
        "Doubled": stored.total() - len(stored),
        "Losers": len(noted["refused"]),
        "Losers who paid": len(noted["refused"] & noted["paid"]),
        "Killed between paying and storing": len(noted["paid"] - noted["refused"] - stored.keys()),
        "Turns a second": round(len(noted["kept"]) / seconds),
    }


def table(turns: int = 10_000) -> Iterator[str]:
    results = {name: measure(url, turns) for name, url in databases()}
    yield f"| | {' | '.join(results)} |"
    yield "|---|--:|--:|"
    for row in results["SQLite"]:
        yield f"| {row} | {' | '.join(f'{result[row]:,}' for result in results.values())} |"
