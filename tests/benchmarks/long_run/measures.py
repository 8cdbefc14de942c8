"""What a long run keeps, and what its changes cost, on the emulated Claude."""

import gc
import tempfile
import tracemalloc
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

from warmprefix import Conversation, Layer, ToolCall
from warmprefix_autopilot import Autopilot
from warmprefix_testing import Emulator, Turn

from ..bill.pricing import MODELS
from .script import BYTES_PER_TOKEN, Script
from .stage import is_summary

MODEL = f"anthropic:{MODELS['anthropic']}"
FILLER = "All is well on this line of the log.\n"


def rows(script: Script) -> Iterator[list[str]]:
    yield ["Facts fetched word for word", facts_recalled(script)]
    yield ["A change of effort", effort_change(script)]
    yield ["200 deferred tools", deferred_tools(script)]
    yield ["Memory of a journalled run", memory(script)]


def _open(emulator: Emulator, script: Script, **arguments) -> Conversation:
    layers = [Layer(id=id, render=script.world[id]) for id in ("instructions", "rules")]
    arguments = {"tools": script.world["tools"]} | arguments
    return Conversation(MODEL, layers=layers, client=emulator.client(MODEL), **arguments)


def _agent(script: Script) -> Emulator:
    turn = Turn(tool_calls=[(script.world["tools"][0]["name"], {})])
    return Emulator(strict=False, respond=lambda exchange: script.summary(0) if is_summary(exchange) else turn)


def _evictions(chat: Conversation) -> int:
    return sum(event.type == "ctx.prefix.break" and event.reason in ("clear", "compact") for event in chat.events)


def facts_recalled(script: Script, evictions: int = 10) -> str:
    """One stands in the middle of each result, of which every third is cut, and one in every fifth step's message."""
    emulator = _agent(script)
    facts: list[str] = []

    def fact() -> str:
        facts.append(f"Fact {len(facts)}: the code is {len(facts) * 7919 % 10_007}-é.")
        return facts[-1]

    with tempfile.TemporaryDirectory() as folder:
        arguments = {"journal": Path(folder, "run"), "plugins": [Autopilot(recall=True, compact=30_000)]}
        with _open(emulator, script, **arguments) as chat:
            chat.send(fact())
            for step in cycle(range(15)):
                half = FILLER * (2000 if step % 3 == 0 else 50)
                results = [call.result(half + fact() + half) for call in chat.pending_calls]
                chat.send([*results, fact()] if step % 5 == 0 else results)
                if step == 7:
                    chat.clear_results(keep=0)
                if _evictions(chat) >= evictions:
                    break
            chat.compact(keep=0)
        with _open(emulator, script, **arguments) as restarted:
            fork = restarted.fork()

    gone = [text for text in facts if text not in str(fork.messages)]
    calls = [ToolCall(id="aside", name="recall", arguments={"pattern": text.partition(" the")[0]}) for text in gone]
    found = sum(text in fork.run_tool(call).text for text, call in zip(gone, calls, strict=True))
    return f"{found} of the {len(gone)} that had left, after {_evictions(chat)} evictions, a restart and a fork"


def effort_change(script: Script, tokens: int = 27_000) -> str:
    emulator = Emulator()
    chat = _open(emulator, script, options={"output_config": {"effort": "high"}})
    chat.send("Begin.")
    chat.send(FILLER * ((tokens - emulator.exchanges[-1].input_tokens) * BYTES_PER_TOKEN // len(FILLER)))
    chat.send("Now answer quickly.", options={"output_config": {"effort": "low"}})
    last = emulator.exchanges[-1]
    return f"{last.cached_tokens / last.input_tokens:.1%} of {last.input_tokens:,} tokens read, at effort {last.effort}"


def deferred_tools(script: Script, count: int = 200) -> str:
    """The traces' tools, over and over under new names."""
    tools = [tool | {"name": f"tool_{n}"} for n, tool in enumerate(islice(cycle(script.world["tools"]), count))]
    emulator = Emulator()
    for defer in (False, True):
        _open(emulator, script, tools=[tool | {"defer_loading": defer} for tool in tools]).send("Hello")
    full, deferred = (exchange.input_tokens for exchange in emulator.exchanges)
    return f"{deferred:,} of {full:,} tokens, or {deferred / full:.1%}"


def memory(script: Script, steps: int = 5000) -> str:
    """Python's allocations but for the emulator's, after a summary at each fifth of the run."""
    emulator = _agent(script)
    sizes = {}
    with tempfile.TemporaryDirectory() as folder:
        plugins = [Autopilot(recall=True, compact=30_000, keep_warm=False)]
        with _open(emulator, script, journal=Path(folder, "run"), plugins=plugins) as chat:
            chat.send("Begin.")
            tracemalloc.start()
            for step in range(1, steps + 1):
                chat.send([call.result(f"Step {step}.\n{FILLER * 100}") for call in chat.pending_calls])
                emulator.exchanges.clear()
                if step % (steps // 5) == 0:
                    chat.compact(keep=1)
                    chat.send([call.result("Done.") for call in chat.pending_calls])
                    emulator.exchanges.clear()
                    emulator.drop_caches()
                    gc.collect()
                    ours = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(False, "*/_emulator/*")])
                    sizes[step] = sum(trace.size for trace in ours.traces)
            tracemalloc.stop()
    growth = (sizes[steps] - sizes[steps // 5]) / (steps - steps // 5)
    return ", ".join(f"{size / 1000:,.0f} kB at {step:,}" for step, size in sizes.items()) + f": {growth:.0f} B a step"
