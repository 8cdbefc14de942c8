"""Spans as the real OpenTelemetry SDK exports them. Requests go over loopback, so this runs on old SDKs too."""

import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from manual import reader_environment
from support import ANTHROPIC, CHAT, GEMINI, MODELS, RESPONSES, RULES, events, requests
from warmprefix import Config, Conversation, Layer, Usage
from warmprefix.toolkit import CacheFallback, ModelError, ModelRequest, TokenUsage
from warmprefix_otel import Telemetry


class Traces:
    def __init__(self):
        self.exporter = InMemorySpanExporter()
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = provider.get_tracer("application")
        self.plugin = Telemetry(provider)

    @property
    def spans(self):
        return [span for span in self.exporter.get_finished_spans() if span.kind == trace.SpanKind.CLIENT]

    def start(self, model, *layers, gemini_strategy="implicit"):
        return Conversation(
            model,
            layers=[Layer(id="rules", render=RULES), *layers],
            config=Config(prompt_cache={"gemini_strategy": gemini_strategy}),
            plugins=[self.plugin],
        )


@pytest.fixture
def traces(emulator, tmp_path, monkeypatch):
    with reader_environment(emulator, tmp_path, monkeypatch):
        yield Traces()


@pytest.mark.parametrize(
    ("model", "operation", "provider"),
    [
        (ANTHROPIC, "chat", "anthropic"),
        (RESPONSES, "chat", "openai"),
        (CHAT, "chat", "openai"),
        (GEMINI, "generate_content", "gcp.gemini"),
    ],
)
def test_each_request_is_a_span_with_its_usage_and_verdict(emulator, traces, model, operation, provider):
    chat = traces.start(model)
    chat.send("One")
    chat.send("Two")

    first, second = traces.spans
    billed = requests(emulator)[1]
    expected = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": billed.model,
        "gen_ai.conversation.id": chat.id,
        "gen_ai.usage.input_tokens": billed.input_tokens,
        "gen_ai.usage.output_tokens": billed.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": billed.cached_tokens,
        "warmprefix.request.kind": "send",
        "warmprefix.prefix_key": chat.events[0].stable_prefix_key,
        "warmprefix.verdict": "hit",
    }
    assert second.name == f"{operation} {billed.model}"
    assert {name: second.attributes[name] for name in expected} == expected
    assert second.status.status_code == trace.StatusCode.UNSET
    assert first.attributes["warmprefix.verdict"] != "hit"


def test_writes_have_both_of_their_names(emulator, traces):
    traces.start(ANTHROPIC).send("One")
    [span] = traces.spans
    written = emulator.exchanges[0].written_tokens
    assert span.attributes["gen_ai.usage.cache_write.input_tokens"] == written > 0
    assert span.attributes["gen_ai.usage.cache_creation.input_tokens"] == written


def test_a_span_lasts_as_long_as_its_request(emulator, traces):
    def slowly(exchange):
        emulator.advance(100)
        return "Done."

    emulator.respond = slowly
    chat = traces.start(ANTHROPIC)
    before = emulator.now()
    chat.send("One")
    after = emulator.now()

    [span] = traces.spans
    start, end = span.start_time / 1e9, span.end_time / 1e9
    assert before <= start <= end - 100 <= after - 100


def test_spans_are_children_of_the_caller_s_however_it_calls(traces):
    parents = []

    def parent(name):
        span = traces.tracer.start_span(name)
        parents.append(span.get_span_context().span_id)
        return trace.use_span(span, end_on_exit=True)

    chat = traces.start(ANTHROPIC)
    with parent("send"):
        chat.send("One")
    with parent("stream"), chat.stream("Two") as stream:
        list(stream)

    async def main():
        with parent("asend"):
            await chat.asend("Three")
        with parent("astream"):
            async with chat.astream("Four") as stream:
                assert [text async for text in stream]

    asyncio.run(main())
    assert [span.parent.span_id for span in traces.spans] == parents


def test_overlapping_requests_keep_their_own_figures(traces):
    chat = traces.start(ANTHROPIC)

    def ask(words):
        with traces.tracer.start_as_current_span("ask") as parent:
            return parent.get_span_context().span_id, chat.ask("word " * words).usage.input_tokens

    with ThreadPoolExecutor(4) as pool:
        expected = dict(pool.map(ask, range(10, 90, 10)))
    assert {span.parent.span_id: span.attributes["gen_ai.usage.input_tokens"] for span in traces.spans} == expected
    assert {span.attributes["warmprefix.request.kind"] for span in traces.spans} == {"ask"}


def test_a_break_names_its_layer_and_notes_are_counted_without_their_text(traces):
    texts = {"persona": "SECRET one", "plan": "SECRET two"}
    persona = Layer(id="persona", render=lambda _: texts["persona"], on_change="rebuild")
    chat = traces.start(ANTHROPIC, persona, Layer(id="plan", render=lambda _: texts["plan"]))
    chat.send("SECRET")
    texts["plan"] = "SECRET three"
    chat.send("SECRET")
    [note] = events(chat, "ctx.note")
    texts["persona"] = "SECRET four"
    chat.send("SECRET")

    _, noted, broken = (span.attributes for span in traces.spans)
    assert (noted["warmprefix.notes.count"], noted["warmprefix.notes.bytes"]) == (1, note.size)
    assert "warmprefix.break.reason" not in noted
    assert [broken[f"warmprefix.break.{name}"] for name in ("reason", "section", "layer")] == [
        "rebuild",
        "system",
        "persona",
    ]
    assert not any("SECRET" in span.to_json() for span in traces.spans)


def test_a_retry_without_a_refused_feature_is_one_span(emulator, traces):
    emulator.refuse("prompt_cache_key")
    chat = traces.start(RESPONSES)
    chat.send("One")

    [span] = traces.spans
    [fallback] = events(chat, "cache.fallback")
    assert span.attributes["warmprefix.fallbacks"] == (fallback.feature,)
    assert span.status.status_code == trace.StatusCode.UNSET


def test_a_stored_cache_is_on_the_span_of_the_request_that_made_it(emulator, traces):
    traces.start(GEMINI, gemini_strategy="explicit").send("One")
    [span] = traces.spans
    [cache] = emulator.gemini_caches
    assert span.attributes["warmprefix.storage.created_tokens"] == cache.tokens
    assert span.attributes["warmprefix.storage.token_seconds"] > 0


def test_unknown_figures_are_left_out():
    traces = Traces()
    traces.plugin.on_event(TokenUsage(model="local:org/llama:8b", usage=Usage(output_tokens=0), verdict="unreported"))
    [span] = traces.spans
    assert (span.name, span.attributes["gen_ai.provider.name"]) == ("chat org/llama:8b", "local")
    assert [name for name in span.attributes if "usage" in name] == ["gen_ai.usage.output_tokens"]


def stamped_events(usage, error="ReadError"):
    stamp = {"conversation": "a", "model": ANTHROPIC, "time": 1}
    prefix = {"kind": "send", "stable_prefix_key": "k", "shared_segments": 0, "new_segments": ()}
    return {
        "request": ModelRequest(**stamp, **prefix, lifetime_seconds=300, layers=()),
        "error": ModelError(**stamp, **prefix, error=error),
        "usage": TokenUsage(**stamp, usage=usage, verdict="unreported"),
    }


@pytest.mark.parametrize(
    ("order", "error", "input_tokens"),
    [
        ("request usage", None, 7),
        ("request usage usage", None, 7),
        ("error usage", "Abandoned", 7),
        ("error usage", "ReadError", None),
    ],
)
def test_an_unfinished_request_is_one_span_without_an_output(order, error, input_tokens):
    traces, given = Traces(), stamped_events(Usage(input_tokens=7), error or "")
    for name in order.split():
        traces.plugin.on_event(given[name])
    [span] = traces.spans
    assert (span.status.is_ok, span.attributes.get("error.type")) == (error is None, error)
    assert span.attributes.get("gen_ai.usage.input_tokens") == input_tokens
    assert "gen_ai.usage.output_tokens" not in span.attributes


def test_a_retry_within_one_tick_has_its_own_span():
    traces, given = Traces(), stamped_events(Usage(input_tokens=7, output_tokens=1))
    for name in ("error", "request", "usage"):
        traces.plugin.on_event(given[name])
    assert [span.status.is_ok for span in traces.spans] == [False, True]


def test_an_abandoned_request_leaves_nothing_on_the_next_span():
    traces = Traces()
    stamp = {"conversation": "a", "model": ANTHROPIC, "time": 1}
    traces.plugin.on_event(CacheFallback(**stamp, request="first", feature="ttl", reason="Refused."))
    traces.plugin.on_event(TokenUsage(**stamp, request="second", usage=Usage(), verdict="cold"))
    [span] = traces.spans
    assert "warmprefix.fallbacks" not in span.attributes


def test_by_name_it_follows_the_global_provider_from_when_that_is_set(traces):
    # In a process of its own, since the global provider can be set only once.
    program = f"""
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from warmprefix import Conversation

chat = Conversation({CHAT!r}, plugins=["otel"])
chat.send("Not traced")
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(formatter=lambda span: span.name + ";")))
trace.set_tracer_provider(provider)
chat.send("Traced")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("chat gpt-4.1;", "")


@pytest.mark.parametrize("model", MODELS)
def test_a_failed_request_is_an_error_span_without_the_message(emulator, traces, model):
    chat = traces.start(model)
    emulator.fail(403, "You may not say SECRET")
    with pytest.raises(Exception, match="SECRET") as raised:
        chat.send("SECRET")
    chat.send("Again")

    failed, next_one = traces.spans
    assert failed.status.status_code == trace.StatusCode.ERROR
    assert failed.attributes["error.type"] == type(raised.value).__name__
    assert failed.attributes["http.response.status_code"] == 403
    assert failed.attributes["gen_ai.conversation.id"] == chat.id
    assert not [name for name in failed.attributes if "usage" in name or "verdict" in name]
    assert "SECRET" not in failed.to_json()
    assert "error.type" not in next_one.attributes


def test_a_failed_request_keeps_its_break(emulator, traces):
    texts = ["One"]
    chat = traces.start(ANTHROPIC, Layer(id="persona", render=lambda _: texts[-1], on_change="rebuild"))
    chat.send("One")
    texts.append("Two")
    emulator.fail(403, "No")
    with pytest.raises(Exception, match="No"):
        chat.send("Two")
    assert traces.spans[-1].attributes["warmprefix.break.layer"] == "persona"
