"""Playing a trace through a real adapter, with a status that changes at every step."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from warmprefix import Adapter, Config, Conversation, Event, Layer, Reply, Usage, hookimpl
from warmprefix.toolkit import find_adapter

from .traces import Trace

Layout = Literal["top", "system", "notes"]
LAYOUTS: dict[Layout, str] = {
    "top": "status at the top of the system prompt",
    "system": "status as a second system block",
    "notes": "status as warmprefix notes",
}
# The model's own reply is thrown away, so it may be as short as each API allows.
_SHORT_REPLY: dict[str, dict[str, Any]] = {
    "anthropic": {"max_tokens": 16},
    "openai": {"max_output_tokens": 16},
    "openai-chat": {"max_completion_tokens": 16},
    "gemini": {"max_output_tokens": 16},
}


@dataclass(frozen=True)
class Run:
    trace: str
    layout: Layout
    usage: Usage
    events: list[Event]


def _status(step: int, steps: int) -> str:
    return f"Status: step {step} of {steps}, {step * 17} s elapsed, {step // 3} files changed."


def play(
    trace: Trace, layout: Layout, model: str, client: Any, salt: str = "", prompt_cache: dict[str, Any] | None = None
) -> Run:
    """A `salt` keeps this run from reading what another left on a shared server."""
    provider, number = model.partition(":")[0], 0
    real: Any = find_adapter(provider)

    class Recorded(real):  # type: ignore[misc]
        def decode(self, raw: Any) -> Reply:
            reply: Reply = super().decode(raw)
            return reply.model_copy(update={"message": trace.steps[number - 1].reply})

    class Plugin:
        @hookimpl
        def register_adapters(self) -> list[type[Adapter]]:
            return [Recorded]

    placement = {"priority": 1, "on_change": "rebuild"} if layout == "top" else {"priority": 900}
    layers = [
        Layer(id="salt", priority=0, render=salt),
        Layer(id="instructions", priority=100, render=trace.system),
        Layer(id="status", render=lambda _: _status(number, len(trace.steps)), **placement),
    ]
    options = dict(_SHORT_REPLY.get(provider, {}))
    if trace.tools and re.match(r"openai-chat:gpt-(5\.[4-9]|6)", model):
        options["reasoning_effort"] = "none"  # These refuse tools on Chat Completions while they reason.
    # Our routing key follows the stable text. A loop that edits that text would keep one key, so "top" does.
    cache = {"top": {"key": salt or "replay"}, "system": {"dynamic": "system"}}.get(layout, {})
    config = Config(prompt_cache=cache | (prompt_cache or {}))
    with Conversation(
        model, layers=layers, tools=trace.tools, client=client, options=options, config=config, plugins=[Plugin()]
    ) as chat:
        for number, step in enumerate(trace.steps, 1):  # noqa: B007  # The status and the adapter read it.
            if layout == "top":
                chat.refresh()
            chat.send(step.input or None)
        return Run(trace.name, layout, chat.usage, chat.events)
