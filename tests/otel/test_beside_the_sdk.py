"""Our spans and the Anthropic SDK's own, which it makes wherever the global provider is set."""

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from drives import every_drive
from explain.loops import explain, write_lines
from explain.writers import export
from support import ANTHROPIC, canned
from warmprefix import Conversation
from warmprefix_otel import Telemetry
from warmprefix_prices import Meter

TOKENS = "gen_ai.usage.input_tokens"

pytest.importorskip("anthropic._tracing", reason="Older SDKs make no spans.")


@pytest.fixture
def exporter(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # The public way works only once in a process.
    return exporter


@every_drive
def test_the_sdks_span_is_a_child_of_ours(emulator, exporter, drive):
    client = emulator.client(ANTHROPIC, asynchronous=drive.__name__.startswith("a"))
    reply = drive(Conversation(ANTHROPIC, client=client, plugins=[Telemetry()]), "Hello")

    spans = {span.name: span for span in exporter.get_finished_spans()}
    ours, theirs = spans["chat claude-opus-5-5"], spans["anthropic.messages.create"]
    assert (len(spans), ours.parent, theirs.parent.span_id) == (2, None, ours.context.span_id)
    assert ours.attributes[TOKENS] == reply.usage.input_tokens
    assert trace.get_current_span() is trace.INVALID_SPAN


def test_explain_prices_the_trace_as_the_meter_did(exporter, tmp_path):
    own = {"type": "message", "input_tokens": 1000, "output_tokens": 100, "cache_read_input_tokens": 0}
    advice = own | {"type": "advisor_message", "model": "claude-fable-5"}
    usage = own | {"iterations": [own, advice], "inference_geo": "us"}
    client, _ = canned(ANTHROPIC, {"id": "m", "content": [], "stop_reason": "end_turn", "usage": usage})
    meter = Meter()
    Conversation(ANTHROPIC, client=client, plugins=[Telemetry(), meter]).send("Hello")

    lines = []
    for span in exporter.get_finished_spans():
        ids = {"spanId": str(span.context.span_id), "parentSpanId": span.parent and str(span.parent.span_id)}
        lines.append(export(dict(span.attributes), span.start_time / 1e9, span.instrumentation_scope.name, **ids))
    report = explain(write_lines(tmp_path / "trace", lines))
    assert (len(lines), len(report["requests"]), report["input_tokens"]) == (2, 1, 2000)
    assert report["cost"]["paid"] == pytest.approx(meter.paid)
