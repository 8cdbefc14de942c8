"""The schemas of tools and output types, as they reach each API."""

import json
from typing import Annotated

import pytest
from pydantic import BaseModel, Field, WithJsonSchema

from support import ANTHROPIC, CHAT, GEMINI, MODELS, RESPONSES, requests, sent, start
from warmprefix import Tool
from warmprefix_testing import Turn

GATEWAY = "openai-chat:anthropic/claude-opus-5.6"
STRING = {"type": "string"}
every_strict_api = pytest.mark.parametrize("model", [ANTHROPIC, RESPONSES, CHAT, GATEWAY])


def on_the_wire(emulator, model, schema, strict=None):
    start(emulator, model, tools=[Tool(name="act", parameters=schema, strict=strict)]).send("Go.")
    [tool] = requests(emulator)[-1].body["tools"]
    tool = tool.get("functionDeclarations", [tool.get("function", tool)])[0]
    [key] = tool.keys() & {"input_schema", "parameters", "parametersJsonSchema"}
    return tool[key], bool(tool.get("strict"))


def closed(**properties):
    return {"additionalProperties": False, "properties": properties, "required": list(properties), "type": "object"}


@pytest.mark.parametrize("model", [*MODELS, GATEWAY, "openai-chat:grok-4"])
def test_an_older_draft_is_upgraded(emulator, model):
    size = {"type": "integer", "minimum": 0, "exclusiveMinimum": True}
    pair = {"type": "array", "items": [size], "additionalItems": STRING, "required": True}
    schema, _ = on_the_wire(emulator, model, {"properties": {"pair": pair}})
    pair = {"type": "array", "prefixItems": [{"type": "integer", "exclusiveMinimum": 0}], "items": STRING}
    assert schema == {"type": "object", "properties": {"pair": pair}, "required": ["pair"]}


@every_strict_api
@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"nullable": True}, {"type": ["string", "null"]}),
        ({"nullable": False}, {}),
        ({"format": "binary"}, {"description": 'Must also satisfy: {"format": "binary"}'}),
        ({"pattern": "^(?!/)"}, {"description": 'Must also satisfy: {"pattern": "^(?!/)"}'}),
        ({"default": "a", "pattern": "^a"}, {"default": "a", "pattern": "^a"}),
    ],
)
def test_a_strict_tool_has_only_keywords_that_are_taken(emulator, model, given, expected):
    wire = on_the_wire(emulator, model, closed(nullable=closed(a=STRING | given)), strict=True)
    assert wire == (closed(nullable=closed(a=STRING | expected)), True)


@every_strict_api
def test_only_claude_gets_a_foreign_keyword_in_words(emulator, model):
    foreign = {"x-unit": "kg"}
    expected = {"description": 'Must also satisfy: {"x-unit": "kg"}'} if "claude" in model else foreign
    assert on_the_wire(emulator, model, closed(a=STRING | foreign), strict=True) == (closed(a=STRING | expected), True)


@pytest.mark.parametrize("model", [*MODELS, GATEWAY])
def test_types_get_their_standard_names_but_on_gemini(emulator, model):
    given = {"a": {"type": "STRING"}, "b": {"type": ["int", "integer", "null"]}, "c": {"type": "file"}}
    standard = {
        "a": STRING,
        "b": {"type": ["integer", "null"]},
        "c": {"description": 'Must also satisfy: {"type": "file"}'},
    }
    schema, _ = on_the_wire(emulator, model, {"type": "OBJECT", "properties": given})
    assert schema["properties"] == (given if model == GEMINI else standard)


@every_strict_api
def test_a_tool_that_is_not_strict_keeps_its_keywords(emulator, model):
    given = closed(a={"nullable": True, "pattern": "^(?!/)", "type": "string", "x-unit": "kg"})
    schema, _ = on_the_wire(emulator, model, given)
    assert json.dumps(schema) == json.dumps(given)


@every_strict_api
def test_a_tuple_cannot_be_strict(emulator, model):
    _, strict = on_the_wire(emulator, model, closed(a={"type": "array", "items": [STRING]}), strict=True)
    assert not strict


@pytest.mark.parametrize("model", [RESPONSES, CHAT, GATEWAY])
def test_one_of_becomes_any_of(emulator, model):
    wire = on_the_wire(emulator, model, closed(a={"oneOf": [STRING]}), strict=True)
    assert wire == (closed(a={"anyOf": [STRING]}), True)


@pytest.mark.parametrize("model", [ANTHROPIC, GATEWAY])
def test_claude_keeps_optional_properties_and_uris(emulator, model):
    given = closed(a={"type": "string", "format": "uri", "nullable": True}) | {"required": []}
    expected = closed(a={"type": ["string", "null"], "format": "uri"}) | {"required": []}
    assert on_the_wire(emulator, model, given, strict=True) == (expected, True)


def test_claude_behind_a_gateway_gets_bounds_in_words(emulator):
    given = closed(a={"type": "array", "items": STRING, "minItems": 1, "maxItems": 3})
    schema, _ = on_the_wire(emulator, GATEWAY, given, strict=True)
    assert schema["properties"]["a"].keys() == {"type", "items", "description"}


class Edit(BaseModel, regex_engine="python-re"):
    path: str = Field(pattern=r"^(?!/)[\w./]+$")
    owner: Annotated[str | None, WithJsonSchema({"type": "string", "nullable": True})]
    lines: Annotated[int, WithJsonSchema({"type": "integer", "minimum": 0, "exclusiveMinimum": True})]


@pytest.mark.parametrize("model", MODELS)
def test_an_output_type_is_sent_in_a_form_that_is_taken(emulator, model):
    emulator.script(Turn('{"path": "a.py", "owner": null, "lines": 2}'))
    assert start(emulator, model, tools=[], output=Edit).send("Which?").parsed.owner is None
    assert '"exclusiveMinimum": true' not in sent(emulator).replace("\\", "")
    if not model.startswith("gemini"):
        assert '"pattern":' not in sent(emulator)
        assert '["string", "null"]' in sent(emulator)
