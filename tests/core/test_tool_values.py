"""Arguments that a model spells oddly, and results that are bytes."""

import json
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from drives import asend, astream, every_drive
from support import CHAT, MODELS, RESPONSES, sent, start
from warmprefix import File, Tool, ToolCall, ToolResult
from warmprefix_testing import Turn

LIST = {"type": "array", "items": {"type": "integer"}}
PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def run(emulator, tool, arguments):
    emulator.script(Turn(tool_calls=[("act", arguments)]))
    chat = start(emulator, CHAT, tools=[tool])
    [call] = chat.send("Go.").tool_calls
    result = chat.run_tool(call)
    assert call.arguments == arguments
    return result


class Place(BaseModel):
    name: str
    near: "list[Place] | None" = None


def test_a_function_gets_decoded_arguments(emulator):
    def act(place: Place, tags: list[str] | None, note: str):
        return [place.near[0].name, tags, note]

    place = json.dumps({"name": "a", "near": json.dumps([json.dumps({"name": "[1]"})])})
    result = run(emulator, act, {"place": place, "tags": "null", "note": "[2]"})
    assert json.loads(result.text) == ["[1]", None, "[2]"]


@pytest.mark.parametrize(
    ("schema", "given", "expected"),
    [
        (LIST, '[1, "2"]', [1, 2]),
        ({"type": "boolean"}, "true", True),
        ({"allOf": [{"$ref": "#/$defs/list"}]}, "[1]", [1]),
        ({"type": "array", "anyOf": [{"minItems": 1}]}, '["1"]', ["1"]),
        ({"type": "array", "items": [LIST, {"type": "string"}]}, ["[1]", "[1]"], [[1], "[1]"]),
        ({"type": "object", "additionalProperties": LIST}, '{"a": "[1]"}', {"a": [1]}),
        ({"anyOf": [{"properties": {"a": LIST}}, {"type": "object"}]}, {"a": "[1]"}, {"a": "[1]"}),
        ({"anyOf": [LIST, {"type": "string"}]}, "[1]", "[1]"),
        ({"enum": ["1", 1]}, "1", "1"),
        ({}, "[1]", "[1]"),
        ({"$ref": "#/properties/value"}, "[1]", "[1]"),
        ({"$ref": "other.json"}, "[1]", "[1]"),
        *((LIST, text, text) for text in ("{}", "[1", "[NaN]", "[" * 200 + "]" * 200)),
    ],
)
def test_a_string_is_decoded_only_where_the_schema_takes_none(emulator, schema, given, expected):
    parameters = {"properties": {"value": schema}, "$defs": {"list": LIST}}
    tool = Tool(name="act", parameters=parameters, function=lambda value: [value])
    assert json.loads(run(emulator, tool, {"value": given}).text) == [expected]


@every_drive
@pytest.mark.parametrize(
    ("model", "spelling", "level"),
    [
        *((model, "null", 81) for model in [*MODELS, "openai-chat:llama-3.3-70b"]),
        *((model, json.dumps('{"level": 5}'), 5) for model in (CHAT, RESPONSES)),
    ],
)
def test_null_or_a_string_for_the_arguments_runs_and_is_replayed_as_an_object(emulator, drive, model, spelling, level):
    def battery(level: int = 81):
        return level

    emulator.script(Turn(tool_calls=[("battery", spelling)]))
    chat = start(emulator, model, tools=[battery], asynchronous=drive in (asend, astream))
    [call] = drive(chat, "How full?").tool_calls
    result = chat.run_tool(call)
    assert (result.error, result.text) == (False, str(level))
    drive(chat, [result])
    assert json.loads(call.arguments_json) == call.arguments
    if model in (CHAT, RESPONSES):
        assert json.dumps(call.arguments_json) in sent(emulator)


@pytest.mark.parametrize("given", [None, "null", " null\n"])
def test_null_is_no_arguments(given):
    call = ToolCall.parse("a", "battery", given)
    assert (call.error, call.arguments, call.arguments_json) == (None, {}, "{}")


@dataclass
class Process:
    stdout: bytes


class Outcome(BaseModel):
    stdout: bytes


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("café\n".encode(), "café\n"),
        (bytearray(b"a"), "a"),
        (memoryview(b"a"), "a"),
        (b"", ""),
        (b"BMW caf\xe9", "BMW caf\ufffd"),
        ([b"a", bytearray(b"\xff"), memoryview(b"b")], '["a", "\ufffd", "b"]'),
        ({b"\xff": (b"a",)}, '{"\ufffd": ["a"]}'),
        (Process(b"a\xff"), '{"stdout": "a\ufffd"}'),
        (Outcome(stdout=b"a\xff"), '{"stdout": "a\ufffd"}'),
    ],
)
def test_bytes_are_sent_as_text(emulator, value, text):
    assert run(emulator, Tool(name="act", function=lambda: value), {}).text == text


def test_the_bytes_of_an_image_are_a_file():
    image = File(media_type="image/png", data=PNG)
    result = ToolCall(id="a", name="shot").result([b"A map.", PNG])
    assert (result.text, result.content[1]) == ("A map.", image)
    assert ToolResult(call_id="a", content=PNG).content == (image,)
