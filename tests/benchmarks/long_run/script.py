"""The run: the traces one after another in one conversation, over and over. It is the same for everyone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import cycle, islice
from typing import Any

from warmprefix import Text, ToolResult
from warmprefix_cli.traces import Trace
from warmprefix_testing import Turn

from ..bill.scenario import RULES, SUMMARY

NO_OUTPUT = "(no output)"
BYTES_PER_TOKEN = 4  # As the emulator counts.
LARGE_RESULT_BYTES = 1_000_000


@dataclass(frozen=True)
class Step:
    results: list[str]
    texts: list[str]
    reply: Turn
    fetches: int | None = None
    """The reply asks again for the first result of that step: with `recall`, or else by calling the tool again."""


@dataclass(frozen=True)
class Script:
    world: dict[str, Any]
    steps: list[Step]
    summary_tokens: int

    def summary(self, step: int) -> str:
        """No two are alike, or a later one would be read from the cache. The tags are those that one peer asks for."""
        size = self.summary_tokens * BYTES_PER_TOKEN
        text = f"After step {step}. " + f"{SUMMARY}\n" * (size // len(SUMMARY) + 1)
        return f"<summary>{text[:size]}</summary>"


def make_script(traces: list[Trace], steps: int, summary_tokens: int) -> Script:
    specs = (tool.get("function", tool) for trace in traces for tool in trace.tools)
    tools = {spec["name"]: {key: spec[key] for key in ("name", "description", "parameters")} for spec in specs}
    world = {
        "instructions": max((trace.system for trace in traces), key=len),
        "rules": RULES,
        "status": "",
        "tools": [tools[name] for name in sorted(tools)],
    }
    return Script(world, list(islice(_endless_steps(traces), steps)), summary_tokens)


def with_fetches(script: Script, every: int = 20) -> Script:
    """After so many steps comes one more, which fetches the largest result among them."""
    steps: list[Step] = []
    for number, step in enumerate(script.steps, 1):
        if number % every == 0:
            earlier = (index for index in range(len(steps) - every + 1, len(steps)) if steps[index].results)
            largest = max(earlier, key=lambda index: len(steps[index].results[0]))
            call_again = Turn(tool_calls=steps[largest - 1].reply.tool_calls[:1])
            steps.append(replace(step, reply=call_again, fetches=largest))
            step = Step(steps[largest].results[:1], [], step.reply)
        steps.append(step)
    return replace(script, steps=steps)


def with_large_results(script: Script, every: int = 50) -> Script:
    """The first result of every such step, or of the next that has one, is repeated to a megabyte."""
    steps = list(script.steps)
    for due in range(every - 1, len(steps), every):
        index = next((index for index in range(due, len(steps)) if steps[index].results), None)
        if index is not None:
            first, *others = steps[index].results
            large = f"Step {index}.\n" + f"{first}\n" * (LARGE_RESULT_BYTES // len(first) + 1)
            steps[index] = replace(steps[index], results=[large[:LARGE_RESULT_BYTES], *others])
    return replace(script, steps=steps)


VARIANTS = {"plain": lambda script: script, "fetches": with_fetches, "large": with_large_results}


def _endless_steps(traces: list[Trace]) -> Iterator[Step]:
    open_calls = 0
    for trace in cycle(traces):
        for step in trace.steps:
            results = [part.text or NO_OUTPUT for part in step.input if isinstance(part, ToolResult)]
            yield Step(
                results=results or [NO_OUTPUT] * open_calls,  # A trace may end on a call.
                texts=[part.text for part in step.input if isinstance(part, Text)],
                reply=Turn(step.reply.text, [(call.name, call.arguments) for call in step.reply.tool_calls]),
            )
            open_calls = len(step.reply.tool_calls)
