"""Plain chats on every API, sent to the emulator through `watch`."""

import httpx2

from explain.loops import explain
from warmprefix_record import watch

CLAUDE = "claude-sonnet-4-6"
MARKED_APIS = ["anthropic", "bedrock", "openai", "openai-chat"]
ALL_APIS = [*MARKED_APIS, "gemini"]
MARK = object()
"""Among a message's texts, it marks the one before it."""
HOUR = object()


def lines(name, count):
    return "".join(f"{name}, line {n}: keep this in mind for the work ahead.\n" for n in range(count))


RULES = lines("Rule", 400)


def blocks(api, content, role="user"):
    made = []
    for text in [content] if isinstance(content, str) else content:
        ttl = {"ttl": "1h"} if text is HOUR else {}
        if isinstance(text, dict):
            made.append(dict(text))
        elif isinstance(text, str):
            kinds = {"openai": "output_text" if role == "assistant" else "input_text"}
            made.append({"text": text} | ({} if api in ("bedrock", "gemini") else {"type": kinds.get(api, "text")}))
        elif api == "anthropic":
            made[-1]["cache_control"] = {"type": "ephemeral", **ttl}
        elif api == "bedrock":
            made.append({"cachePoint": {"type": "default", **ttl}})
        elif api != "gemini":
            made[-1]["prompt_cache_breakpoint"] = {"mode": "explicit"}
    return made


def request(api, system, *turns, **fields):
    """A path and a body. The user and the model say `turns` in turn, but for those that are messages already."""
    messages, role = [], "user"
    for turn in turns:
        if isinstance(turn, dict):
            messages.append(turn)
            continue
        if api == "gemini":
            messages.append({"role": role.replace("assistant", "model"), "parts": blocks(api, turn)})
        else:
            messages.append({"role": role, "content": blocks(api, turn, role)})
        role = "assistant" if role == "user" else "user"

    system = blocks(api, system)
    if api == "anthropic":
        return "/v1/messages", {"model": CLAUDE, "max_tokens": 9, "system": system, "messages": messages, **fields}
    if api == "bedrock":
        return f"/model/us.anthropic.{CLAUDE}/converse", {"system": system, "messages": messages, **fields}
    if api == "gemini":
        body = {"systemInstruction": {"parts": system}, "contents": messages, **fields}
        return "/v1beta/models/gemini-2.5-flash:generateContent", body
    path, field = ("/v1/responses", "input") if api == "openai" else ("/v1/chat/completions", "messages")
    return path, {"model": "gpt-5.6-sol", field: [{"role": "developer", "content": system}, *messages], **fields}


class Traffic:
    """Each run starts with an empty cache and a new log."""

    def __init__(self, emulator, folder):
        self.emulator = emulator
        self.folder = folder
        self.log = None

    def report(self, requests, pause=1):
        self.emulator.drop_caches()
        self.log = self.folder / f"{len(self.emulator.exchanges)}.jsonl"
        client = watch(httpx2.Client(transport=self.emulator.transport, base_url="http://127.0.0.1"), self.log)
        for path, body in requests:
            self.emulator.advance(pause)
            response = client.post(path, json=body)
            assert response.is_success, response.text
        return explain(self.log)


def costs(report):
    return {cause["cause"]: cause["lost_cost"] for cause in report["causes"]}


def saved(before, after):
    return before["cost"]["paid"] - after["cost"]["paid"]
