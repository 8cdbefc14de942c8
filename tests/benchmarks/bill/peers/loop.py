"""The application around a peer that leaves the prompt's layout to its user: litellm and langchain.

By default the rules and status stand in the system prompt, and the tools go as they come. Tuned, the system
prompt and tool list never change, and every change is appended.
"""

from typing import Any, NamedTuple

KEY = "dummy"
NOT_RUN = "This call has not run yet."
MAX_TOKENS = 8192


class Entry(NamedTuple):
    kind: str
    """`result`, `user`, `reply`, `note` or `tools` (a change of tools in the provider's own form)."""
    message: Any


def unavailable(names):
    return f"Do not call these tools, which are unavailable: {', '.join(names)}."


def by_name(tools):
    return sorted(tools, key=lambda tool: tool["name"])


def anthropic_tool(tool):
    return {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}


def anthropic_changes(added, removed):
    definitions = map(anthropic_tool, added)
    return [
        *({"type": "tool_addition", "tool": {"type": "tool_definition", "definition": d}} for d in definitions),
        *({"type": "tool_removal", "tool": {"type": "tool_reference", "name": name}} for name in removed),
    ]


def additional_tools(added):
    return {"type": "additional_tools", "role": "developer", "tools": [{"type": "function", **t} for t in added]}


class Loop:
    """A peer adds `user`, `text`, `results`, `tool_change`, `call` and `reload`."""

    def __init__(self, provider, model, url, world, tuned, fleeting, hour):
        self.provider, self.model, self.url = provider, model, url
        self.tuned, self.fleeting, self.ttl = tuned, fleeting, "1h" if hour else "5m"
        self.world = self.first = world | {"tools": by_name(world["tools"]) if tuned else world["tools"]}
        self.told = self.first | {"status": ""}
        self.history: list[Entry] = []

    @property
    def system(self):
        world = self.first | {"status": ""} if self.tuned else self.world
        return "\n\n".join(filter(None, (world["instructions"], world["rules"], world["status"])))

    @property
    def tools(self):
        if not self.tuned:
            return self.world["tools"]
        late = [tool for tool in self.world["tools"] if tool not in self.first["tools"]]
        return self.first["tools"] + (late if self.provider == "gemini" else [])

    @property
    def openai_options(self):
        options = {"prompt_cache_key": "conversation", "prompt_cache_options": {"mode": "explicit"}}
        if any(tool not in self.world["tools"] for tool in self.first["tools"]):
            allowed = [{"type": "function", "name": tool["name"]} for tool in self.world["tools"]]
            options["tool_choice"] = {"type": "allowed_tools", "mode": "auto", "tools": allowed}
        return options

    def changes(self):
        told, now = self.told, self.world
        self.told = now
        added = [tool for tool in now["tools"] if tool not in told["tools"]]
        removed = [tool["name"] for tool in told["tools"] if tool not in now["tools"]]
        notes = [f"These rules replace the earlier ones.\n{now['rules']}"] if now["rules"] != told["rules"] else []
        if removed and self.provider == "gemini":
            notes.append(unavailable(removed))
        if now["status"] != told["status"] and not self.fleeting:
            notes.append(f"<status>{now['status']}</status>")
        entries = [Entry("note", self.user(note)) for note in notes]
        if (self.provider == "anthropic" and (added or removed)) or (self.provider == "openai" and added):
            entries.append(Entry("tools", self.tool_change(added, removed)))
        return entries

    def places(self, *kinds):
        return [n for n, entry in enumerate(self.history) if entry.kind in kinds]

    def send(self, history, tail=(), max_tokens=MAX_TOKENS, lasting=None):
        """Nothing will read `tail` again, nor the history past `lasting`, so a tuned peer marks what comes before."""
        kinds = [entry.kind for entry in history[:lasting] if entry.kind != "tools"] + ["reply"]
        places = [n for n, entry in enumerate(history[:lasting]) if entry.kind != "tools"]
        ends = [n for n, following in zip(places, kinds[1:], strict=True) if following == "reply"]
        messages = [entry.message for entry in history]
        at = len(history) - (history[-1].kind == "tools")  # No user message may follow Anthropic's system message.
        return self.call([*messages[:at], *tail, *messages[at:]], ends[-2:], max_tokens)

    @property
    def status(self):
        return [self.user(f"<status>{self.world['status']}</status>")] if self.fleeting else []

    def step(self, world, results, texts):
        self.world = world
        self.history += [Entry("result", message) for message in self.results(results)] if results else []
        self.history += [Entry("user", self.user(text)) for text in texts]
        self.history += self.changes() if self.tuned else []
        self.history.append(Entry("reply", self.send(self.history, self.status)))

    def warm(self):
        self.send(self.history[:-1], max_tokens=16 if self.provider == "openai" else 1)

    def ask(self, question):
        tail = [*self.results(None), *self.status, self.user(question)]
        self.send(self.history, tail, lasting=len(self.history) - 1)

    def compact(self, prompt, keep):
        replies = self.places("reply")
        before, cut = replies[-keep - 1], replies[-keep]
        if self.history[before + 1].kind == "user":
            cut = before + 1  # A reply keeps the user's words that it answers.
        summary = self.summarise(self.history[:cut], prompt)
        kept = [entry for entry in self.history[cut:] if entry.kind not in ("note", "tools")]
        self.history = [Entry("user", summary), *kept]
        self.told = self.first | {"status": ""}

    def summarise(self, dropped, prompt):
        reply = self.send(dropped, [self.user(prompt)], lasting=len(dropped) - (dropped[-1].kind == "reply"))
        return self.user(f"A summary of the conversation so far:\n{self.text(reply)}")

    def restart(self):
        messages = self.reload([entry.message for entry in self.history])
        self.history = [Entry(entry.kind, message) for entry, message in zip(self.history, messages, strict=True)]
