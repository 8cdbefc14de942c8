"""How a plain program spells an agent's requests on each API."""

from .traffic import Json

TOOL = {"name": "read", "description": "Read a file of the repository."}
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}


class Api:
    path: str

    def body(self, system: str, history: list[Json]) -> Json:
        raise NotImplementedError

    def user(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def said(self, reply: Json) -> list[Json]:
        """The reply, as the history takes it."""
        raise NotImplementedError

    def result(self, reply: Json, text: str) -> Json:
        """The answer to the call that ends the reply."""
        raise NotImplementedError


class Messages(Api):
    path = "/v1/messages"

    def body(self, system: str, history: list[Json]) -> Json:
        tools = [TOOL | {"input_schema": SCHEMA}]
        return {"model": "claude-opus-5-5", "max_tokens": 1000, "system": system, "tools": tools, "messages": history}

    def said(self, reply: Json) -> list[Json]:
        return [{"role": "assistant", "content": reply["content"]}]

    def result(self, reply: Json, text: str) -> Json:
        block = {"type": "tool_result", "tool_use_id": reply["content"][-1]["id"], "content": text}
        return {"role": "user", "content": [block]}


class Responses(Api):
    path = "/v1/responses"

    def body(self, system: str, history: list[Json]) -> Json:
        tools = [TOOL | {"type": "function", "parameters": SCHEMA}]
        return {"model": "gpt-5.6-sol", "instructions": system, "tools": tools, "input": history}

    def said(self, reply: Json) -> list[Json]:
        return reply["output"]

    def result(self, reply: Json, text: str) -> Json:
        return {"type": "function_call_output", "call_id": reply["output"][-1]["call_id"], "output": text}


class Chat(Api):
    path = "/v1/chat/completions"

    def body(self, system: str, history: list[Json]) -> Json:
        tools = [{"type": "function", "function": TOOL | {"parameters": SCHEMA}}]
        messages = [{"role": "system", "content": system}, *history]
        return {"model": "gpt-5.6-sol", "reasoning_effort": "none", "tools": tools, "messages": messages}

    def said(self, reply: Json) -> list[Json]:
        message = reply["choices"][0]["message"]
        return [{key: message[key] for key in ("role", "content", "tool_calls") if key in message}]

    def result(self, reply: Json, text: str) -> Json:
        [call] = reply["choices"][0]["message"]["tool_calls"]
        return {"role": "tool", "tool_call_id": call["id"], "content": text}


class Gemini(Api):
    path = "/v1beta/models/gemini-3.8-flash:generateContent"

    def body(self, system: str, history: list[Json]) -> Json:
        tools = [{"functionDeclarations": [TOOL | {"parametersJsonSchema": SCHEMA}]}]
        return {"systemInstruction": {"parts": [{"text": system}]}, "tools": tools, "contents": history}

    def user(self, text: str) -> Json:
        return {"role": "user", "parts": [{"text": text}]}

    def said(self, reply: Json) -> list[Json]:
        return [reply["candidates"][0]["content"]]

    def result(self, reply: Json, text: str) -> Json:
        call = reply["candidates"][0]["content"]["parts"][-1]["functionCall"]
        answer = {key: call[key] for key in ("id", "name") if key in call} | {"response": {"output": text}}
        return {"role": "user", "parts": [{"functionResponse": answer}]}


APIS = {"anthropic": Messages(), "openai": Responses(), "openai-chat": Chat(), "gemini": Gemini()}
