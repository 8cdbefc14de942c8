"""Playing a trace through a real adapter, with a status that changes at every step."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from warmprefix import Adapter, Config, Conversation, Event, Layer, RenderContext, Reply, Usage, hookimpl

from .providers import adapter_class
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
    "bedrock": {"inferenceConfig": {"maxTokens": 16}},
}


@dataclass(frozen=True)
class Run:
    trace: str
    layout: Layout
    usage: Usage
    events: list[Event]


class _Script:
    """A plugin that knows which step of a trace is being played, and puts its reply in place of the model's."""

    def __init__(self, trace: Trace, provider: str) -> None:
        self.step = 0
        self._trace = trace
        self._provider = provider

    def status(self, context: RenderContext) -> str:
        step = self.step
        return f"Status: step {step} of {len(self._trace.steps)}, {step * 17} s elapsed, {step // 3} files changed."

    @hookimpl
    def register_adapters(self) -> list[type[Adapter]]:
        script = self
        real: Any = adapter_class(self._provider)

        class Recorded(real):  # type: ignore[misc]
            def decode(self, raw: Any) -> Reply:
                reply: Reply = super().decode(raw)
                return reply.model_copy(update={"message": script._trace.steps[script.step - 1].reply})

        return [Recorded]


def play(
    trace: Trace, layout: Layout, model: str, client: Any, salt: str = "", prompt_cache: dict[str, Any] | None = None
) -> Run:
    """A `salt` keeps this run from reading what another left on a shared server."""
    provider = model.partition(":")[0]
    script = _Script(trace, provider)
    status = Layer(id="status", render=script.status, priority=900)
    cache: dict[str, Any] = {}
    if layout == "top":
        status = Layer(id="status", render=script.status, priority=1, on_change="rebuild")
        # Our routing key follows the stable text. A loop that edits that text would keep one key, so this does.
        cache["key"] = salt or "replay"
    elif layout == "system":
        cache["dynamic"] = "system"
    layers = [Layer(id="salt", priority=0, render=salt), Layer(id="instructions", priority=100, render=trace.system)]

    options = dict(_SHORT_REPLY.get(provider, {}))
    if trace.tools and re.match(r"openai-chat:gpt-(5\.[4-9]|6)", model):
        options["reasoning_effort"] = "none"  # These refuse tools on Chat Completions while they reason.

    chat = Conversation(
        model,
        layers=[*layers, status],
        tools=trace.tools,
        client=client,
        options=options,
        config=Config(prompt_cache=cache | (prompt_cache or {})),
        plugins=[script],
    )
    with chat:
        for step in trace.steps:
            script.step += 1
            if layout == "top":
                chat.refresh()
            chat.send(step.input or None)
        return Run(trace.name, layout, chat.usage, chat.events)
