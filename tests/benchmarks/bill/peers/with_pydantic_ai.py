"""pydantic-ai: an `Agent` with external tools, so that each run is one model request."""

import asyncio
from dataclasses import replace
from functools import cache

from loop import KEY, MAX_TOKENS, NOT_RUN, by_name, unavailable
from pydantic_ai import Agent, DeferredToolRequests, ExternalToolset, ToolDefinition
from pydantic_ai.capabilities import Caching
from pydantic_ai.messages import (
    CachePoint,
    CompactionPart,
    InstructionDeltaPart,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    SystemPromptPart,
    ToolAvailabilityDeltaPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.google import GoogleProvider
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.settings import ToolOrOutput
from pydantic_ai_harness import SystemReminders
from pydantic_ai_harness.compaction import SummarizingCompaction, compact_now

MODELS = {
    "anthropic": (AnthropicModel, AnthropicProvider),
    "openai": (OpenAIResponsesModel, OpenAIProvider),
    "gemini": (GoogleModel, GoogleProvider),
}
run = asyncio.Runner().run


@cache
def connect(provider, name, url):
    model, endpoint = MODELS[provider]
    return model(name, provider=endpoint(api_key=KEY, base_url=url))


class Peer:
    def __init__(self, provider, model, url, world, tuned, fleeting, hour):
        self.provider, self.name, self.url = provider, model, url
        self.tuned, self.fleeting, self.hour = tuned, fleeting, hour
        self.world = self.first = world
        self.told_tools = world["tools"]
        self.history = []
        self.build()

    def build(self):
        self.model = connect(self.provider, self.name, self.url)
        capabilities = [Caching("1h" if self.hour else True)]
        self.agent = Agent(
            self.model,
            instructions=self.world["instructions"],
            output_type=[str, DeferredToolRequests],
            capabilities=capabilities,
        )
        on_change = "append" if self.tuned else "rewrite"
        self.agent.instructions(name="rules", on_change=on_change)(lambda: self.world["rules"])
        if self.world["status"] and not self.fleeting:
            self.agent.instructions(name="status", on_change=on_change)(lambda: self.world["status"])

    def send(self, history, aside=False, status=True, max_tokens=MAX_TOKENS):
        tools, settings = self.world["tools"], {"max_tokens": max_tokens}
        if self.tuned:
            tools = by_name(self.first["tools"]) + [tool for tool in tools if tool not in self.first["tools"]]
        if self.tuned and self.provider == "openai":
            settings["openai_prompt_cache_key"] = "conversation"
            if len(tools) > len(self.world["tools"]):
                settings["tool_choice"] = ToolOrOutput([tool["name"] for tool in self.world["tools"]])
        capabilities = []
        if self.fleeting and status:
            capabilities.append(SystemReminders(dynamic_reminders=[lambda _: self.world["status"]]))
        if aside and self.tuned:
            capabilities.append(Caching("1h" if self.hour else True, messages=False))
            history = self.with_cache_point(history)
        definitions = [
            ToolDefinition(name=t["name"], description=t["description"], parameters_json_schema=t["parameters"])
            for t in tools
        ]
        options = {"toolsets": [ExternalToolset(definitions)], "model_settings": settings, "capabilities": capabilities}
        return run(self.agent.run(message_history=history, infer_name=False, **options))

    def with_cache_point(self, history):
        """Mark the end of the last request that was answered, in place of a tail that nothing will read again."""
        # On OpenAI that request's entry ended before its appended instructions.
        kinds = UserPromptPart | ToolReturnPart if self.provider == "openai" else object
        requests = [(n, message) for n, message in enumerate(history[:-1]) if isinstance(message, ModelRequest)]
        at, last = max((n, k) for n, m in requests for k, part in enumerate(m.parts) if isinstance(part, kinds))
        parts = list(history[at].parts)
        parts.insert(last + 1, UserPromptPart([CachePoint(ttl="1h" if self.hour else "5m")]))
        return [*history[:at], replace(history[at], parts=parts), *history[at + 1 :]]

    def results(self, texts):
        calls = self.history[-1].tool_calls if self.history else []
        pairs = zip(calls, [NOT_RUN] * len(calls) if texts is None else texts, strict=True)
        return [ToolReturnPart(call.tool_name, text, call.tool_call_id) for call, text in pairs]

    def step(self, world, results, texts):
        parts = [*self.results(results), *map(UserPromptPart, texts)]
        added = [tool["name"] for tool in world["tools"] if tool not in self.told_tools]
        removed = [tool["name"] for tool in self.told_tools if tool not in world["tools"]]
        self.world, self.told_tools = world, world["tools"]
        # The agent records this part itself when a tool appears in the middle of a run, but not between runs.
        if added and (self.tuned or not texts):
            parts.append(ToolAvailabilityDeltaPart(tools_added=added))
        if removed and self.tuned and self.provider != "openai":
            parts.append(UserPromptPart(unavailable(removed)))
        self.history = self.send([*self.history, ModelRequest(parts)]).all_messages()

    def warm(self):
        self.send(self.history[:-1], status=False, max_tokens=16 if self.provider == "openai" else 1)

    def ask(self, question):
        self.send([*self.history, ModelRequest([*self.results(None), UserPromptPart(question)])], aside=True)

    def compact(self, prompt, keep):
        replies = [n for n, message in enumerate(self.history) if isinstance(message, ModelResponse)]
        before, cut = replies[-keep - 1], replies[-keep]
        if not self.history[before].tool_calls:
            cut = before + 1  # A reply keeps the user's words that it answers.
        dropped, kept = self.history[:cut], self.history[cut:]
        if not self.tuned:
            # It takes no history that ends in open calls, so the last reply is set aside meanwhile.
            strategy = SummarizingCompaction(keep_messages=len(kept) - 1)
            self.history = [*run(compact_now(strategy, self.history[:-1], model=self.model)), kept[-1]]
            return
        # InContextCompaction's request, made by hand because that always keeps just one step.
        # On Anthropic, user text would go before an appended instruction and so miss the entry.
        after_instruction = self.provider == "anthropic" and isinstance(dropped[-1].parts[-1], InstructionDeltaPart)
        question = ModelRequest([(SystemPromptPart if after_instruction else UserPromptPart)(prompt)])
        summary = self.send([*dropped, question], aside=True, status=False).output
        self.history = [ModelRequest([CompactionPart(summary)]), *kept]
        self.told_tools = self.first["tools"]

    def restart(self):
        self.history = ModelMessagesTypeAdapter.validate_json(ModelMessagesTypeAdapter.dump_json(self.history))
        self.build()
