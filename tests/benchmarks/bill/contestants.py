"""The peers' environments and worker processes, and each contestant's round of all the scenarios."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

from warmprefix_cli.traces import read_trace
from warmprefix_testing import Emulator
from warmprefix_testing._emulator.wire import serve

from .ours import Warmprefix
from .stage import Player, UnfairRun, play, setups

_SDKS = ("anthropic==2.25.0", "openai==3.76.1", "google-genai==3.12.0")
PEERS = {
    "litellm": ("litellm==1.114.2", "openai==3.76.1"),
    "pydantic-ai": ("pydantic-ai-slim[anthropic,openai,google]==2.81.0", "pydantic-ai-harness==0.81.0", *_SDKS),
    "langchain": (
        "langchain==1.7.1",
        "langchain-core==1.9.6",
        "langchain-anthropic==1.9.3",
        "langchain-openai==1.8.11",
        "langchain-google-genai==4.6.0",
        *_SDKS,
    ),
}
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "warmprefix", "bill")
WORKER = Path(__file__).with_name("peers") / "worker.py"


def environment(peer: str, requirements: tuple[str, ...] = ()) -> Path:
    """The Python of the peer's own environment, which is made on first use. By default it holds the peer's pins."""
    requirements = requirements or PEERS[peer]
    folder, pins = CACHE / peer, "\n".join(requirements)
    python, stamp = folder / ("Scripts" if os.name == "nt" else "bin") / "python", folder / "pins.txt"
    if not stamp.exists() or stamp.read_text() != pins:
        subprocess.run(["uv", "venv", "-q", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run(["uv", "pip", "install", "-q", "--python", python, *requirements], check=True)
        stamp.write_text(pins)
    return python


@contextmanager
def worker(peer: str, url: str, benchmark: str = "with") -> Iterator[Player]:
    """Plays the module of `peers/` whose name is `benchmark` and the peer's."""
    module = f"{benchmark}_{peer}".replace("-", "_")
    # Not this process's environment, which may hold credentials, proxies and tracing settings.
    variables = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    command = [environment(peer), WORKER, module, url]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=variables) as process:

        def player(action: str, **arguments: Any) -> None:
            print(json.dumps([action, arguments]), file=process.stdin, flush=True)
            if not process.stdout.readline():
                raise UnfairRun(f"{peer} failed at {action}. Its traceback is above.")

        yield player


def compete(contestant: str, paths: list[Path], providers: list[str], scenarios: list[str]) -> list[dict[str, Any]]:
    traces, runs = [read_trace(path) for path in paths], []
    chosen = [setup for provider in providers for name in scenarios for setup in setups(contestant, provider, name)]
    with ExitStack() as stack:
        if contestant == "warmprefix":
            stack.enter_context(patch("time.time", lambda: emulator.now()))
        else:
            # One address for all the runs, so that a peer can keep its clients.
            url = stack.enter_context(serve(lambda request: emulator.transport.handle_request(request)))
            peer = stack.enter_context(worker(contestant, url))
        for setup, trace in product(chosen, traces):
            emulator = Emulator(strict=False)
            player = Warmprefix(emulator) if contestant == "warmprefix" else peer
            runs.append({"contestant": contestant, **play(player, emulator, trace, setup)})
    return runs
