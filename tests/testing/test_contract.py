"""The contract suite on adapters that must pass it, and on wrong variants of the manual's example."""

import pytest

from testing.acme import Acme, AcmeContract, Announce, Marking
from testing.plain import PlainAdapter, PlainContract
from warmprefix import Text
from warmprefix_testing import AdapterContract


class Ours(AdapterContract):
    min_hit_ratio = 0.7

    @pytest.fixture
    def emulator(self, emulator):
        emulator.strict = True
        return emulator

    def async_client(self, emulator):
        return emulator.client(self.model, asynchronous=True)


class TestAnthropic(Ours):
    model = "anthropic:claude-opus-5-5"


class TestResponses(Ours):
    model = "openai:gpt-5.6"


class TestChatCompletions(Ours):
    model = "openai-chat:gpt-5.2"


class TestChatCompletionsWithWrites(Ours):
    model = "openai-chat:gpt-5.6"
    options = {"reasoning_effort": "none"}


class TestClaudeBehindAGateway(Ours):
    model = "openai-chat:anthropic/claude-sonnet-4.6"


class TestMistral(Ours):
    model = "openai-chat:mistral-large-latest"

    def client(self, emulator):
        # At OpenAI's own URL, a prewarm would have an output limit that Mistral does not know.
        return emulator.client(self.model, base_url="http://emulator.invalid/v1")


class TestDeepSeek(Ours):
    model = "openai-chat:deepseek-v4-flash"
    supports_files = False  # This model takes no images.


class TestKimi(Ours):
    model = "openai-chat:kimi-k2.5"


class TestLlamaCpp(Ours):
    model = "openai-chat:model.gguf"


class TestGemini(Ours):
    model = "gemini:gemini-3-pro"


class TestExample(PlainContract):
    supports_error_flags = False
    reports_cut_replies = False
    mends_history = False


class TestOwnProtocol(AcmeContract):
    pass


class TestOwnProtocolWithCacheFields(AcmeContract):
    plugins = [Announce(Marking)]


class OneString(Acme):
    def encode(self, request):
        turns = (f"{m.role}: {' '.join(p.text for p in m.parts if isinstance(p, Text))}\n" for m in request.messages)
        return {"prompt": f"{request.system}\n{''.join(turns)}assistant:"}


class TestTextCompletionWithoutTools(AcmeContract):
    plugins = [Announce(OneString)]
    supports_files = False
    supports_tools = False


def test_an_adapter_that_closes_the_client_fails(emulator):
    class Closes(PlainAdapter):
        def close(self):
            self.client.close()

    suite = TestExample()
    suite.plugins = [Announce(Closes)]
    with pytest.raises(RuntimeError, match="has been closed"):
        suite.test_close_leaves_the_users_client_open(emulator)


def test_an_adapter_that_sets_no_markers_misses_the_floor(emulator):
    suite = TestExample()
    suite.model = "plain:anthropic/claude-opus-5-5"  # Behind a gateway, Claude caches only at markers.
    with pytest.raises(AssertionError, match="provider_miss"):
        suite.test_the_prefix_holds_with_caching_on(emulator)
