"""A correct adapter for a made-up protocol, and its contract suite."""

from warmprefix import Adapter, File, Message, Opaque, Reply, Text, ToolCall, ToolResult, Usage, hookimpl
from warmprefix.toolkit import CacheFallback, error_text
from warmprefix_testing import AdapterContract


class Announce:
    def __init__(self, adapter):
        self.adapter = adapter

    @hookimpl
    def register_adapters(self):
        return [self.adapter]


class Acme(Adapter):
    """Three methods, on a protocol that the emulator does not speak."""

    name = "acme"

    def encode(self, request):
        turns = [{"by": message.role, "items": self.items(message)} for message in request.messages]
        return {"turns": turns, "preamble": request.system, "tools": [tool.model_dump() for tool in request.tools]}

    def items(self, message):
        return [self.item(part) for part in message.parts if not isinstance(part, Opaque)]

    def item(self, part):
        if isinstance(part, File):
            return {"type": "file", "media_type": part.media_type, "data": part.base64}
        if isinstance(part, ToolResult):
            return part.model_dump(exclude={"content"}) | {"content": [self.item(inner) for inner in part.content]}
        return part.model_dump(exclude={"native"})

    def call(self, body):
        return self.client(body)

    def decode(self, raw):
        parts = [Text(text=raw["say"])] if raw["say"] else []
        parts += [ToolCall.parse(*call) for call in raw["calls"]]
        if raw["stop"] == "length" and raw["calls"]:
            parts[-1] = parts[-1].model_copy(update={"error": "It was cut off."})
        return Reply(
            message=Message(role="assistant", parts=parts),
            usage=Usage(
                input_tokens=raw["fresh"] + (raw["read"] or 0),
                output_tokens=raw["out"],
                cached_input_tokens=raw["read"],
                cache_creation_input_tokens=raw["written"],
            ),
            stop_reason=raw["stop"],
        )


class Marking(Acme):
    """With a cache field that a server may refuse, and a prewarm."""

    def encode(self, request):
        body = super().encode(request)
        if self.marks(request.prompt_cache):
            body["keep_until"] = request.prompt_cache.current_end
        if request.prewarm:
            body["limit"] = 1
        return body

    def marks(self, hint):
        return hint.enabled and "keeping" not in hint.refused

    def recover(self, error):
        if "keep_until" in error_text(error):
            return CacheFallback(feature="keeping", reason="refused")
        return None


class AcmeContract(AdapterContract):
    model = "acme:one"
    plugins = [Announce(Acme)]

    def client(self, emulator):
        def server(body):
            reply = self.answer(emulator, body)
            usage = reply.usage
            return {
                "say": reply.text,
                "calls": [(call.id, call.name, call.arguments_json) for call in reply.tool_calls],
                "stop": reply.stop_reason,
                "fresh": usage.input_tokens - usage.cached_input_tokens,
                "read": usage.cached_input_tokens if usage.cache_observed else None,
                "written": usage.cache_creation_input_tokens if usage.cache_observed else None,
                "out": usage.output_tokens,
            }

        return server
