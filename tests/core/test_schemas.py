import copy
from typing import Annotated, Any, Literal

import pytest
from jsonschema import Draft3Validator, Draft4Validator, Draft7Validator, Draft202012Validator
from pydantic import AnyUrl, BaseModel, Field, create_model

from warmprefix import ConfigError
from warmprefix.toolkit import (
    closed_schema,
    object_schema,
    rewrite_schema,
    trimmed_schema,
    upgraded_schema,
    visit_schema,
)

STRING, NUMBER = {"type": "string"}, {"type": "number"}


def test_a_root_that_fits_is_returned_itself():
    schema = {"type": "object", "properties": {"a": {"anyOf": [STRING, NUMBER]}}, "not": {"required": ["b"]}}
    assert object_schema(schema) is schema


def test_a_root_of_another_type_becomes_an_object():
    assert object_schema({"type": ["object", "null"]}) == {"type": "object"}


def test_one_of_two_fields_is_said_in_words():
    schema = {
        "type": "object",
        "description": "A book.",
        "properties": {"title": STRING, "isbn": STRING},
        "oneOf": [{"required": ["isbn"]}, {"required": ["title"]}],
    }
    before = copy.deepcopy(schema)
    assert object_schema(schema) == {
        "type": "object",
        "description": 'A book.\nMust also satisfy: {"oneOf": [{"required": ["isbn"]}, {"required": ["title"]}]}',
        "properties": {"title": STRING, "isbn": STRING},
    }
    assert schema == before


def test_the_branches_properties_move_up():
    circle = {"properties": {"kind": {"const": "circle"}, "radius": NUMBER}, "required": ["kind", "radius"]}
    square = {"properties": {"kind": {"const": "square"}, "side": NUMBER}, "required": ["kind", "side"]}
    named = {"properties": {"name": STRING}, "required": ["name"]}
    flat = object_schema({"$defs": {"circle": circle}, "anyOf": [{"$ref": "#/$defs/circle"}, square], "allOf": [named]})
    assert list(flat["properties"]) == ["name", "kind", "radius", "side"]
    assert flat["properties"]["kind"] == {"anyOf": [{"const": "circle"}, {"const": "square"}]}
    assert flat["required"] == ["name", "kind"]
    assert not {"anyOf", "allOf"} & flat.keys()


@pytest.mark.parametrize("branch", [{"$ref": "#"}, {"$ref": "#/no/such"}, {"$ref": "other.json"}, True])
def test_a_branch_that_leads_nowhere_adds_nothing(branch):
    assert object_schema({"anyOf": [branch, {"properties": {"a": STRING}}]})["properties"] == {"a": STRING}


def test_an_api_may_refuse_more_keywords():
    flat = object_schema({"type": "object", "not": {"required": ["b"]}}, unsupported=("enum", "not"))
    assert "not" not in flat
    assert '"not"' in flat["description"]


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


class Home(BaseModel):
    street: str = "Main"
    pet: Annotated[Cat | Dog, Field(discriminator="kind")]
    guard: Dog = Field(description="At the gate.")
    rooms: int = Field(ge=1)
    tags: set[str]
    site: AnyUrl
    default: str
    next_door: "Home | None" = None


def test_a_closed_schema_requires_everything_in_order():
    schema = Home.model_json_schema()
    before = copy.deepcopy(schema)
    closed = closed_schema(schema)
    assert schema == before
    assert closed["required"] == list(closed["properties"]) == list(Home.model_fields)
    assert [part["additionalProperties"] for part in (closed, *closed["$defs"].values())] == [False] * 4

    fields = closed["properties"]
    assert fields["street"] == {"title": "Street", "type": "string"}
    assert fields["pet"] == {"anyOf": [{"$ref": "#/$defs/Cat"}, {"$ref": "#/$defs/Dog"}], "title": "Pet"}
    assert fields["guard"] == {"anyOf": [{"$ref": "#/$defs/Dog"}], "description": "At the gate."}
    assert fields["rooms"]["minimum"] == 1
    assert fields["tags"]["description"] == 'Must also satisfy: {"uniqueItems": true}'
    assert "format" not in fields["site"]


def test_unsupported_bounds_are_said_in_words():
    rooms = closed_schema(Home.model_json_schema(), unsupported=["minimum"])["properties"]["rooms"]
    assert rooms == {"title": "Rooms", "type": "integer", "description": 'Must also satisfy: {"minimum": 1}'}


@pytest.mark.parametrize("kind", [dict[str, int], dict, Any, list, tuple[int, str], list[dict[str, str]] | None])
def test_what_has_no_closed_form(kind):
    assert closed_schema(create_model("Open", value=(kind, ...)).model_json_schema()) is None


@pytest.mark.parametrize("schema", [STRING, {"type": "object", "properties": {}, "anyOf": [{"required": ["a"]}]}])
def test_a_closed_root_is_one_object(schema):
    assert closed_schema(schema) is None


HOLDERS = [
    *({keyword: STRING} for keyword in ("items", "additionalItems", "unevaluatedItems", "contains", "contentSchema")),
    *({keyword: STRING} for keyword in ("additionalProperties", "unevaluatedProperties", "propertyNames")),
    *({keyword: STRING} for keyword in ("not", "if", "then", "else", "extends")),
    *({keyword: [True, STRING]} for keyword in ("allOf", "anyOf", "oneOf", "prefixItems", "items")),
    *({keyword: {"default": STRING}} for keyword in ("properties", "patternProperties", "$defs", "definitions")),
    *({keyword: {"items": STRING, "b": ["a"]}} for keyword in ("dependentSchemas", "dependencies")),
]


def as_number(node):
    return NUMBER if node == STRING else node


@pytest.mark.parametrize("schema", HOLDERS)
def test_the_walker_reaches_every_subschema(schema):
    assert list(visit_schema(schema)) == [schema, STRING]
    assert repr(rewrite_schema(schema, as_number)) == repr(schema).replace("string", "number")


def test_the_walker_leaves_values_alone():
    schema = {"default": STRING, "const": {"items": STRING}, "enum": [STRING], "examples": [STRING], "x-a": STRING}
    assert list(visit_schema(schema)) == [schema]
    assert rewrite_schema(schema, as_number) is schema


def test_the_walker_refuses_endless_nesting():
    schema = {}
    schema["anyOf"] = [schema]
    with pytest.raises(ConfigError, match="deeper than 200 levels"):
        visit_schema(schema)


VALUES = [None, 0, 1, 4, 5, "a", [], ["a"], [1], ["a", 1], ["a", "a"], {}, {"a": 1}, {"a": "a"}, {"a": "a", "b": 1}]
TUPLE = {"items": [STRING], "additionalItems": NUMBER}


@pytest.mark.parametrize(
    ("draft", "old"),
    [
        (Draft7Validator, TUPLE),
        (Draft7Validator, {"items": [STRING], "additionalItems": False}),
        (Draft7Validator, {"items": [], "additionalItems": NUMBER}),
        (Draft7Validator, {"dependencies": {"a": ["b"], "b": {"properties": {"a": NUMBER}}}}),
        (Draft7Validator, {"$id": "#/properties/value", "type": "string"}),
        (Draft7Validator, {"definitions": {"s": {"$id": "#name", **STRING}}, "items": {"$ref": "#name"}}),
        (Draft7Validator, TUPLE | {"properties": {"a": {"$ref": "#/properties/items/items/0"}}}),
        (Draft7Validator, TUPLE | {"properties": {"a": {"$ref": "#/properties/items/additionalItems"}}}),
        (Draft4Validator, {"minimum": 0, "exclusiveMinimum": True, "maximum": 5, "exclusiveMaximum": False}),
        (Draft4Validator, {"not": {"maximum": 5, "exclusiveMaximum": True}}),
        (Draft3Validator, {"properties": {"a": {"required": True}, "b": {"required": False}}}),
        (Draft3Validator, {"required": True, "properties": {"b": {"required": True}}}),
        (Draft3Validator, {"type": "any", "divisibleBy": 2, "dependencies": {"a": "b"}}),
        (Draft3Validator, {"type": ["string", {"type": "array", "items": [NUMBER]}]}),
        (Draft3Validator, {"extends": {"minimum": 1}, "disallow": ["string", "null"]}),
    ],
)
def test_an_upgraded_schema_takes_the_same_values(draft, old):
    schema = {"$schema": draft.META_SCHEMA["$schema"], "properties": {"items": old}}
    before = copy.deepcopy(schema)
    upgraded = upgraded_schema(schema)
    Draft202012Validator.check_schema(upgraded)
    assert "$schema" not in upgraded
    for value in [{}, *({"items": value} for value in VALUES)]:
        assert Draft202012Validator(upgraded).is_valid(value) == draft(schema).is_valid(value), value
    assert schema == before
    assert upgraded_schema(upgraded) is upgraded


def test_a_schema_with_nothing_to_upgrade_is_returned_itself():
    properties = {"dependencies": STRING, "extends": STRING, "required": {"default": {"items": [1], "required": True}}}
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {}, "properties": properties}
    assert upgraded_schema(schema) is schema


@pytest.mark.parametrize("fit", [trimmed_schema, closed_schema])
@pytest.mark.parametrize(
    "given",
    [STRING, {"type": ["string", "null"]}, STRING | {"enum": ["a"]}, {"$ref": "#/$defs/s"}, {"oneOf": [STRING]}],
)
def test_nullable_still_allows_null(fit, given):
    fitted = fit({"type": "object", "$defs": {"s": STRING}, "properties": {"a": given | {"nullable": True}}})
    assert "nullable" not in repr(fitted)
    assert [Draft202012Validator(fitted).is_valid({"a": value}) for value in ("a", None, 1)] == [True, True, False]


@pytest.mark.parametrize("pattern", ["(?=a)", "(?!a)", "(?<=a)", "[a](?<!a)", r"(a)\1", r"\k<a>", "(?P=a)", r"\ba"])
def test_an_irregular_pattern_is_said_in_words(pattern):
    assert trimmed_schema(STRING | {"pattern": pattern}).keys() == {"type", "description"}


@pytest.mark.parametrize("pattern", [r"^\w+$", r"\(?=", "[(?=]", r"\\1", "(?:a)(?<n>b)", r"[\]\b]"])
def test_a_regular_pattern_is_kept(pattern):
    schema = STRING | {"pattern": pattern}
    assert trimmed_schema(schema) is schema


def test_the_format_of_a_number_is_kept():
    schema = {"type": "integer", "format": "int64"}
    assert trimmed_schema(schema) is schema
