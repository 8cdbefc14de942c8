"""A plain agent loop on each real SDK, as a framework would run it: it knows nothing of warmprefix."""

import asyncio
import json
import re

import httpx2

from warmprefix_optimize import optimize
from warmprefix_testing import Turn

MODELS = {
    "anthropic": "claude-opus-5-5",
    "openai": "gpt-5.6-sol",
    "openai-chat": "gpt-4.1",
    "gemini": "gemini-3.8-flash",
}
APIS = list(MODELS)
"""Those with an async client."""
MODELS["bedrock"] = "us.anthropic.claude-sonnet-4-6"
ALL_APIS = list(MODELS)
TOOL_NAMES = ("edit", "grep", "read")
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}, "line": {"type": "integer"}}}
CALL = Turn(tool_calls=[("grep", {"path": "a.py"})])
THINK_AND_CALL = Turn(tool_calls=[("grep", {"path": "a.py"})], thinking="Let me look.")


def optimized(path, body, **options):
    """What `optimize` sends for a body."""
    echo = httpx2.MockTransport(lambda request: httpx2.Response(200, content=request.content))
    return optimize(httpx2.Client(transport=echo), **options).post(f"http://mock.invalid{path}", json=body).json()


def bill(emulator, start=0):
    """Of the input, as a share of its price without caching."""
    exchanges = emulator.exchanges[start:]
    total = sum(exchange.input_tokens for exchange in exchanges)
    read = sum(exchange.cached_tokens for exchange in exchanges)
    writes = [write for exchange in exchanges for write in exchange.written_by_ttl.items()]
    surcharge = sum(tokens * (1 if seconds == 3600 else 0.25) for seconds, tokens in writes)
    return (total - 0.9 * read + surcharge) / total


def text_of(exchange):
    return json.dumps(exchange.body, ensure_ascii=False)


def notes_in(exchange):
    found = re.findall(r"<warmprefix-note>(.*?)</warmprefix-note>", text_of(exchange))
    return [json.loads(f'"{note}"').strip().partition("\n")[2] for note in found]


def system_of(exchange):
    body = exchange.body
    if "systemInstruction" in body:
        return body["systemInstruction"]["parts"][0]["text"]
    system = body.get("system") or body.get("instructions") or (body.get("messages") or body["input"])[0]["content"]
    return system if isinstance(system, str) else "".join(block.get("text", "") for block in system)


def tools_of(exchange):
    tools = exchange.body["tools"]
    return [tool.get("function", tool)["name"] for tool in tools[0].get("functionDeclarations", tools)]


class Agent:
    """Each `step` posts the history, and appends the reply and a result for each of its calls."""

    def __init__(self, api, client, *, stream=False, asynchronous=False, model=None, first="Hi"):
        self.api, self.client, self.stream, self.asynchronous = api, client, stream, asynchronous
        self.model = model or MODELS[api]
        self.history = []
        self.say(first)

    def say(self, text):
        self.history.append(self.message("user", text))

    def message(self, role, text):
        if self.api == "gemini":
            return {"role": role.replace("assistant", "model"), "parts": [{"text": text}]}
        return {"role": role, "content": [{"text": text}] if self.api == "bedrock" else text}

    def step(self, system, tools=TOOL_NAMES, schema=SCHEMA, result="done", **options):
        if self.asynchronous:
            return asyncio.run(self.astep(system, tools, schema, result, **options))
        response = self.post(system, tools, schema, **options)
        if self.api == "bedrock":
            return self.history.extend(self._from_bedrock(response, result))
        return self.keep(list(response) if self.stream else [response], result)

    async def astep(self, system, tools=TOOL_NAMES, schema=SCHEMA, result="done", **options):
        response = await self.post(system, tools, schema, **options)
        return self.keep([chunk async for chunk in response] if self.stream else [response], result)

    def post(self, system, tools=TOOL_NAMES, schema=SCHEMA, **options):
        client, options = self.client, {"model": self.model, **options}
        if self.api == "gemini":
            functions = [{"name": name, "parameters_json_schema": schema} for name in tools]
            config = {"system_instruction": system, "tools": [{"function_declarations": functions}]}
            models = (client.aio if self.asynchronous else client).models
            generate = models.generate_content_stream if self.stream else models.generate_content
            return generate(contents=self.history, config=config, **options)

        if self.api == "bedrock":
            specs = [{"toolSpec": {"name": name, "inputSchema": {"json": schema}}} for name in tools]
            options |= {"toolConfig": {"tools": specs}} if specs else {}
            system = [{"text": system}] if isinstance(system, str) else system
            return client.converse(modelId=options.pop("model"), system=system, messages=self.history, **options)

        options["stream"] = self.stream
        if self.api == "anthropic":
            declared = [{"name": name, "input_schema": schema} for name in tools]
            return client.messages.create(
                system=system, tools=declared, messages=self.history, max_tokens=99, **options
            )
        if self.api == "openai":
            declared = [{"type": "function", "name": name, "parameters": schema, "strict": False} for name in tools]
            return client.responses.create(instructions=system, tools=declared, input=self.history, **options)
        declared = [{"type": "function", "function": {"name": name, "parameters": schema}} for name in tools]
        messages = [{"role": "system", "content": system}, *self.history]
        return client.chat.completions.create(tools=declared, messages=messages, **options)

    def keep(self, chunks, result="done"):
        chunks = [chunk.model_dump(exclude_none=True, warnings=False) for chunk in chunks]
        self.history += getattr(self, "_from_" + self.api.replace("-", "_"))(chunks, result)

    def _from_anthropic(self, chunks, result):
        blocks = chunks[0].get("content", [])
        for chunk in chunks:
            if "content_block" in chunk:
                blocks.append(chunk["content_block"])
            for name in ("text", "thinking", "signature"):
                if name in chunk.get("delta", ()):
                    blocks[-1][name] = blocks[-1].get(name, "") + chunk["delta"][name]
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        results = [{"type": "tool_result", "tool_use_id": call, "content": result} for call in calls]
        return [{"role": "assistant", "content": blocks}, *[{"role": "user", "content": results}] * bool(calls)]

    def _from_openai(self, chunks, result):
        items = chunks[-1].get("response", chunks[-1])["output"]
        calls = [item["call_id"] for item in items if item["type"] == "function_call"]
        return [*items, *({"type": "function_call_output", "call_id": call, "output": result} for call in calls)]

    def _from_openai_chat(self, chunks, result):
        pieces = [choice.get("message") or choice["delta"] for chunk in chunks for choice in chunk["choices"]]
        calls = [
            {"id": call["id"], "type": "function", "function": {"name": call["function"]["name"], "arguments": "{}"}}
            for piece in pieces
            for call in piece.get("tool_calls", ())
            if "id" in call
        ]
        if not calls:
            return [{"role": "assistant", "content": "".join(piece.get("content", "") for piece in pieces)}]
        results = [{"role": "tool", "tool_call_id": call["id"], "content": result} for call in calls]
        return [{"role": "assistant", "tool_calls": calls}, *results]

    def _from_bedrock(self, response, result):
        message = response["output"]["message"]
        calls = [block["toolUse"]["toolUseId"] for block in message["content"] if "toolUse" in block]
        results = [{"toolResult": {"toolUseId": call, "content": [{"text": result}]}} for call in calls]
        return [message, *[{"role": "user", "content": results}] * bool(calls)]

    def _from_gemini(self, chunks, result):
        parts = [part for chunk in chunks for part in chunk["candidates"][0].get("content", {}).get("parts", ())]
        calls = [part["function_call"] for part in parts if "function_call" in part]
        results = [
            {"function_response": {"id": call.get("id"), "name": call["name"], "response": {"output": result}}}
            for call in calls
        ]
        return [{"role": "model", "parts": parts}, *[{"role": "user", "parts": results}] * bool(calls)]
