"""The contract suite, with a stand-in for Quill's server. Install the package, and run `pytest` here."""

import json

import httpx2

from warmprefix_testing import AdapterContract

ENDINGS = {"stop": "done", "tool_calls": "gadget", "length": "full"}


class TestQuill(AdapterContract):
    model = "quill:q1"

    def client(self, emulator):
        def server(request):
            try:
                reply = self.answer(emulator, json.loads(request.content))
            except httpx2.HTTPStatusError as error:
                return httpx2.Response(error.response.status_code, json={"trouble": error.response.text})
            ended = ENDINGS[reply.stop_reason]
            return httpx2.Response(200, json={"pieces": pieces(reply), "ended": ended, "meter": meter(reply.usage)})

        return httpx2.Client(transport=httpx2.MockTransport(server), base_url="http://quill.invalid")


def pieces(reply):
    words = [{"words": reply.text}] if reply.text else []
    return words + [{"use": call.name, "ticket": call.id, "with": call.arguments_json} for call in reply.tool_calls]


def meter(usage):
    read, written = usage.cached_input_tokens, usage.cache_creation_input_tokens
    counts = {"fresh": usage.input_tokens - read - written, "said": usage.output_tokens}
    if usage.cache_observed:
        counts |= {"recalled": read, "kept": written}
    return counts
