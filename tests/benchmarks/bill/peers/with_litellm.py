"""litellm. It has no conversation of its own.

Its plain use is `completion`. That drops tool changes from the messages, so on Anthropic and OpenAI the tuned
peer uses litellm's entry points that take the provider's own format.
"""

import asyncio
import copy
import json

import litellm
from loop import KEY, NOT_RUN, Loop, additional_tools, anthropic_changes, anthropic_tool

litellm.telemetry = False
litellm.suppress_debug_info = True
litellm.enable_anthropic_prompt_caching = True

ROUTES = {"anthropic": ("anthropic", ""), "openai": ("openai/responses", "/v1"), "gemini": ("gemini", "/v1beta")}
run = asyncio.Runner().run


class Completion(Loop):
    def user(self, text):
        return {"role": "user", "content": text}

    def text(self, reply):
        return reply["content"]

    def call_ids(self, reply):
        return [call["id"] for call in reply.get("tool_calls") or ()]

    def result(self, call_id, text):
        return {"role": "tool", "tool_call_id": call_id, "content": text}

    def results(self, texts):
        ids = self.call_ids(self.history[-1].message)
        return [self.result(*pair) for pair in zip(ids, texts or [NOT_RUN] * len(ids), strict=True)]

    def reload(self, messages):
        return json.loads(json.dumps(messages))

    def call(self, messages, marks, max_tokens):
        litellm.anthropic_prompt_caching_ttl = self.ttl
        route, path = ROUTES[self.provider]
        response = litellm.completion(
            model=f"{route}/{self.model}",
            api_base=self.url + path,
            api_key=KEY,
            max_tokens=max_tokens,
            messages=[{"role": "system", "content": self.system}, *messages],
            tools=[{"type": "function", "function": copy.deepcopy(tool)} for tool in self.tools],
        )
        return response.choices[0].message.model_dump(exclude_none=True)


class Messages(Completion):
    def user(self, text):
        return {"role": "user", "content": [{"type": "text", "text": text}]}

    def text(self, reply):
        return reply["content"][0]["text"]

    def call_ids(self, reply):
        return [block["id"] for block in reply["content"] if block["type"] == "tool_use"]

    def result(self, call_id, text):
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": text}]}

    def tool_change(self, added, removed):
        return {"role": "system", "content": anthropic_changes(added, removed)}

    def call(self, messages, marks, max_tokens):
        marker = {"cache_control": {"type": "ephemeral", "ttl": self.ttl}}
        for n in marks:
            messages[n] = messages[n] | {"content": [messages[n]["content"][0] | marker]}
        response = litellm.anthropic.messages.acreate(
            model=f"anthropic/{self.model}",
            api_base=self.url,
            api_key=KEY,
            max_tokens=max_tokens,
            system=[{"type": "text", "text": self.system, **marker}],
            messages=messages,
            tools=[anthropic_tool(tool) for tool in self.tools],
            extra_headers={"anthropic-beta": "inline-tools-2026-09-15"},
        )
        return {"role": "assistant", "content": run(response)["content"]}


class Responses(Completion):
    """A message is a list of input items."""

    def user(self, text, role="user"):
        return [{"role": role, "content": [{"type": "input_text", "text": text}]}]

    def text(self, reply):
        return reply[0]["content"][0]["text"]

    def call_ids(self, reply):
        return [item["call_id"] for item in reply if item["type"] == "function_call"]

    def result(self, call_id, text):
        return [{"type": "function_call_output", "call_id": call_id, "output": [{"type": "input_text", "text": text}]}]

    def tool_change(self, added, removed):
        return [additional_tools(added)]

    def call(self, messages, marks, max_tokens):
        messages = [self.user(self.system, "developer"), *messages]
        for n in (0, *(n + 1 for n in marks)):
            (item,) = messages[n]
            key = "output" if "output" in item else "content"
            messages[n] = [item | {key: [item[key][0] | {"prompt_cache_breakpoint": {"mode": "explicit"}}]}]
        response = litellm.responses(
            model=f"openai/{self.model}",
            api_base=self.url + "/v1",
            api_key=KEY,
            max_output_tokens=max_tokens,
            input=[item for items in messages for item in items],
            tools=[{"type": "function", **tool} for tool in self.tools],
            **self.openai_options,
        )
        return [item.model_dump(exclude_none=True) for item in response.output]


def Peer(provider, tuned, **arguments):
    kind = {"anthropic": Messages, "openai": Responses}.get(provider, Completion) if tuned else Completion
    return kind(provider=provider, tuned=tuned, **arguments)
