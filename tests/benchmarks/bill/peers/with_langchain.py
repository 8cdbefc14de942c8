"""langchain: its chat models and middleware, called as `create_agent` calls them but without its graph."""

import json
import logging
from functools import cache

from langchain.agents.middleware import ModelRequest, SummarizationMiddleware
from langchain_anthropic import ChatAnthropic
from langchain_anthropic.middleware import AnthropicPromptCachingMiddleware
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage, messages_from_dict, messages_to_dict
from langchain_core.tools import StructuredTool
from langchain_google_genai import ChatGoogleGenerativeAI
from langchain_openai import ChatOpenAI
from loop import KEY, MAX_TOKENS, NOT_RUN, Loop, additional_tools, anthropic_changes

logging.getLogger("langchain_google_genai").setLevel(logging.ERROR)  # It warns of each schema key that it drops.


@cache
def connect(provider, model, url):
    common = {"model": model, "api_key": KEY, "base_url": url, "max_tokens": MAX_TOKENS}
    if provider == "anthropic":
        return ChatAnthropic(**common)
    if provider == "openai":
        return ChatOpenAI(**common, use_responses_api=True)
    return ChatGoogleGenerativeAI(**common, vertexai=False)


class Peer(Loop):
    @property
    def chat(self):
        return connect(self.provider, self.model, self.url)

    def user(self, text):
        return HumanMessage(text)

    def text(self, reply):
        return reply.text

    def results(self, texts):
        calls = self.history[-1].message.tool_calls
        pairs = zip(calls, texts or [NOT_RUN] * len(calls), strict=True)
        return [ToolMessage(text, tool_call_id=call["id"], name=call["name"]) for call, text in pairs]

    def tool_change(self, added, removed):
        anthropic = self.provider == "anthropic"
        return SystemMessage(anthropic_changes(added, removed) if anthropic else [additional_tools(added)])

    def reload(self, messages):
        return messages_from_dict(json.loads(json.dumps(messages_to_dict(messages))))

    def marked(self, message):
        if self.provider == "anthropic":
            marker = {"cache_control": {"type": "ephemeral", "ttl": self.ttl}}
        else:
            marker = {"prompt_cache_breakpoint": {"mode": "explicit"}}
        if isinstance(message, ToolMessage) and self.provider == "anthropic":
            block = {"type": "tool_result", "tool_use_id": message.tool_call_id, "content": message.content}
        else:
            block = {"type": "text", "text": message.content}
        return message.model_copy(update={"content": [block | marker]})

    def call(self, messages, marks, max_tokens):
        system, settings = SystemMessage(self.system), {}
        tools = [
            StructuredTool(name=t["name"], description=t["description"], args_schema=t["parameters"])
            for t in self.tools
        ]
        if self.tuned and self.provider != "gemini":
            system = self.marked(system)
            messages = [self.marked(message) if n in marks else message for n, message in enumerate(messages)]
        if self.tuned and self.provider == "openai":
            settings = self.openai_options
        limit = {"max_output_tokens" if self.provider == "gemini" else "max_tokens": max_tokens}

        def invoke(request):
            bound = request.model.bind_tools(request.tools, **request.model_settings)
            return bound.invoke([request.system_message, *request.messages], **limit)

        request = ModelRequest(
            model=self.chat, system_message=system, messages=messages, tools=tools, model_settings=settings
        )
        if self.provider == "anthropic" and not self.tuned:
            return AnthropicPromptCachingMiddleware(ttl=self.ttl).wrap_model_call(request, invoke)
        return invoke(request)

    def summarise(self, dropped, prompt):
        if self.tuned:
            return super().summarise(dropped, prompt)
        # Untrimmed: by default the summary would be written from the last 4,000 tokens alone.
        keep = ("messages", len(self.history) - len(dropped))
        middleware = SummarizationMiddleware(
            self.chat, trigger=("messages", 1), keep=keep, trim_tokens_to_summarize=None
        )
        _, summary, *kept = middleware.before_model({"messages": [e.message for e in self.history]}, None)["messages"]
        assert len(kept) == keep[1]
        return summary
