"""Schemas for strict decoders, which know few keywords and refuse the others."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..._schemas import Schema, resolve, rewrite_schema, types_of
from .editing import described, renamed, without
from .roots import COMBINATORS

_ENFORCED = frozenset(
    {"type", "enum", "const", "title", "description", "$id", "$anchor", "$ref", "$defs", "definitions", *COMBINATORS}
    | {"properties", "required", "additionalProperties", "items", "minItems", "maxItems"}
    | {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minLength", "maxLength", "pattern", "format"}
)
# These only narrow a value, so they can be said in words.
_SAID_IN_WORDS = frozenset(
    {"uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems"}
    | {"minProperties", "maxProperties", "propertyNames", "dependentRequired", "unevaluatedProperties"}
    | {"contentEncoding", "contentMediaType", "contentSchema"}
)
# These say nothing about which values are valid.
_ANNOTATIONS = frozenset({"default", "examples", "deprecated", "readOnly", "writeOnly", "$schema", "$comment"})
# These change the shape of a value, in ways that strict decoders do not follow.
_INEXPRESSIBLE = frozenset({"not", "if", "patternProperties", "prefixItems", "dependentSchemas", "$dynamicRef"})
_FROM_OPENAPI = ("nullable", "x-nullable", "discriminator")

_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_TYPED_OTHERWISE = ("$ref", "enum", "const", *COMBINATORS)
_REGEX_TOKEN = re.compile(
    r"""
    (?P<irregular>
        \(\?<?[=!] | \\[bB]                 # A look-around, of which a word boundary is one.
      | \\[1-9] | \\[kg][<{'] | \(\?P=      # A back-reference.
      | \(\?[>(]                            # An atomic or a conditional group.
    )
    | \\. | \[ (?:\\.|[^]\\])*+ \]?         # An escape or a class, in which those characters mean something else.
    """,
    re.VERBOSE | re.DOTALL,
)


class _InexpressibleError(Exception):
    """A part of the schema has no strict form."""


@dataclass(frozen=True)
class _Decoder:
    unsupported: Collection[str]
    supported: Sequence[tuple[str, Any]]
    standard_only: bool

    def takes(self, keyword: str, value: Any) -> bool:
        if (keyword, value) in self.supported:
            return True
        if keyword in self.unsupported or keyword in _SAID_IN_WORDS:
            return False
        if keyword == "format":
            return value in _FORMATS
        if keyword == "pattern":
            return isinstance(value, str) and not any(token["irregular"] for token in _REGEX_TOKEN.finditer(value))
        return not self.standard_only or keyword in _ENFORCED or keyword in _ANNOTATIONS


def trimmed_schema(
    schema: Schema,
    unsupported: Collection[str] = (),
    *,
    supported: Sequence[tuple[str, Any]] = (),
    standard_only: bool = False,
) -> Schema | None:
    """A 2020-12 schema with only the keywords that strict decoders take. Optional properties stay optional.

    OpenAPI's `nullable` becomes a union with null, and `oneOf` becomes `anyOf`. The description says the rest:
    constraints that decoders lack, `unsupported` keywords, rare string formats, patterns with a look-around or a
    back-reference, and with `standard_only` any keyword from outside JSON Schema. The `supported` pairs of keyword and
    value are kept in any case. Returns None for tuples, conditions and negations. The argument is never changed, and is
    itself returned when it already fits.
    """
    decoder = _Decoder(unsupported, supported, standard_only)
    root = without(schema, _FROM_OPENAPI)  # A root is never null.
    try:
        return rewrite_schema(root, partial(_trimmed, decoder=decoder))
    except _InexpressibleError:
        return None


def closed_schema(schema: Schema, unsupported: Collection[str] = (), *, standard_only: bool = False) -> Schema | None:
    """The schema for strict structured output: every object lists its properties, requires all and allows no other.

    Properties keep their order, and keywords are trimmed as by `trimmed_schema`. Returns None where closing would rule
    out what the schema is for: free-form objects, values of any type, tuples, intersections, and a root that is not
    one object. The argument is never changed.
    """
    if isinstance(schema.get("$ref"), str):
        # A recursive type's root is a reference to its own definition.
        schema = (resolve(schema["$ref"], schema) or {}) | without(schema, ["$ref"])
    if schema.get("type") != "object" or any(keyword in schema for keyword in COMBINATORS):
        return None
    decoder = _Decoder(unsupported, supported=(), standard_only=standard_only)
    try:
        return rewrite_schema(without(schema, _FROM_OPENAPI), partial(_closed, decoder=decoder))
    except _InexpressibleError:
        return None


def _split(node: Schema, decoder: _Decoder) -> tuple[Schema, Schema]:
    """What a decoder can enforce of one schema, and what must be said in words."""
    if not _INEXPRESSIBLE.isdisjoint(node) or ("oneOf" in node and "anyOf" in node):
        raise _InexpressibleError
    node = _without_openapi(renamed(node, {"oneOf": "anyOf"}))
    in_words = {keyword: value for keyword, value in node.items() if not decoder.takes(keyword, value)}
    return without(node, in_words), in_words


def _without_openapi(node: Schema) -> Schema:
    is_nullable = node.get("nullable") is True or node.get("x-nullable") is True
    node = without(node, _FROM_OPENAPI)
    if not is_nullable:
        return node
    if any(keyword in node for keyword in _TYPED_OTHERWISE):
        # Adding to `type` is not enough, since those keywords would still rule null out.
        outside = {keyword: node[keyword] for keyword in ("title", "description", "default") if keyword in node}
        return {"anyOf": [without(node, outside), {"type": "null"}]} | outside
    if "type" not in node or "null" in types_of(node):
        return node
    return node | {"type": [*types_of(node), "null"]}


def _trimmed(node: Schema, decoder: _Decoder) -> Schema:
    if "format" in node and "string" not in types_of(node):
        # Decoders check only the formats of strings, so one such as "int64" can stay.
        decoder = replace(decoder, supported=[*decoder.supported, ("format", node["format"])])
    return described(*_split(node, decoder))


def _closed(node: Schema, decoder: _Decoder) -> Schema:
    enforced, in_words = _split(node, decoder)
    closed = dict(without(enforced, _ANNOTATIONS))
    if not _has_one_shape(closed):
        raise _InexpressibleError
    if "object" in types_of(closed):
        _close_object(closed)
    closed = described(closed, in_words)
    if "$ref" in closed and len(closed) > 1:
        # A reference may have no keyword beside it.
        closed["anyOf"] = [{"$ref": closed.pop("$ref")}]
    return closed


def _has_one_shape(node: Schema) -> bool:
    """Whether it states its type, and gives a schema for each value within."""
    if "allOf" in node or node.keys().isdisjoint(("type", *_TYPED_OTHERWISE)):
        return False
    members = [*node.get("properties", {}).values(), *node.get("anyOf", ())]
    if "array" in types_of(node) or "items" in node:
        members.append(node.get("items"))
    return all(isinstance(member, dict) for member in members)


def _close_object(schema: Schema) -> None:
    others = schema.get("additionalProperties")
    is_mapping = "properties" not in schema and others is not False
    if is_mapping or others not in (None, False):
        raise _InexpressibleError
    schema["required"] = list(schema.setdefault("properties", {}))
    schema["additionalProperties"] = False
