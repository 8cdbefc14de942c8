"""The schemas that Claude refuses, in tools and as output formats."""

import re
from typing import Any

from . import schemas
from .anthropic_prompt import output_format
from .claude import Claude
from .records import Json
from .refusal import Refusal

PROPERTY_NAME = r"^[a-zA-Z0-9_.-]{1,64}$"
UNSUPPORTED_KEYWORDS = (
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "maxItems",
    "oneOf",
)
MAX_STRICT_TOOLS = 20
MAX_STRICT_TOOLS_FROM_5_6 = 256
MAX_OPTIONAL_PARAMETERS = 24
MAX_UNION_PARAMETERS = 16


def check_input_schema(schema: Any, path: str) -> None:
    """What holds for every tool, strict or not."""
    if not isinstance(schema, dict):
        raise Refusal(f"{path}: Input does not match the expected shape.")
    if "type" not in schema:
        raise Refusal(f"{path}.type: Field required")
    if schema["type"] != "object":
        raise Refusal(f"{path}.type: Input should be 'object'")
    if schema.keys() & schemas.COMBINATORS:
        raise Refusal(f"{path}: input_schema does not support oneOf, allOf, or anyOf at the top level")
    for name in schema.get("properties") or ():
        if not re.fullmatch(PROPERTY_NAME, name):
            raise Refusal(f"{path}.properties: Property keys should match pattern '{PROPERTY_NAME}'")
    check_draft(schema, path)


def check_draft(root: Json | None, path: str) -> None:
    if any(breaks_draft_2020(schema) for _, schema in schemas.subschemas(root)):
        raise Refusal(f"{path}: JSON schema is invalid. It must match JSON Schema draft 2020-12")


def breaks_draft_2020(schema: Json) -> bool:
    """Whether it has draft 7's tuples, the flags of drafts 3 and 4, or another language's type names."""
    if isinstance(schema.get("items"), list):
        return True
    if any(isinstance(schema.get(keyword), bool) for keyword in ("exclusiveMinimum", "exclusiveMaximum", "required")):
        return True
    return any(name not in schemas.TYPES for name in schemas.types_of(schema))


def check_structured_output(body: Json, model: Claude, *, on_cloud: bool) -> None:
    """The output's schema and those of strict tools are compiled into one grammar, and share its limits."""
    has_higher_limits = model.takes_larger_grammars and not on_cloud
    most_tools = MAX_STRICT_TOOLS_FROM_5_6 if has_higher_limits else MAX_STRICT_TOOLS

    enforced = {}
    for index, tool in enumerate(body.get("tools") or ()):
        if tool.get("strict") and "input_schema" in tool:
            enforced[f"tools.{index}.custom"] = tool["input_schema"]
    if len(enforced) > most_tools:
        raise Refusal(
            f"Too many strict tools ({len(enforced)}). The maximum number of strict tools supported is {most_tools}. "
            "Try reducing the number of tools marked as strict."
        )
    output = output_format(body)
    if output:
        check_draft(output["schema"], "output_config.format.schema")
        enforced["output_config.format.schema"] = output["schema"]

    for path, root in enforced.items():
        check_enforced_schema(root, model, path)
    if not has_higher_limits:
        check_parameter_counts(list(enforced.values()))


def check_enforced_schema(root: Json, model: Claude, path: str) -> None:
    if schemas.is_recursive(root):
        raise Refusal(f"{path}: Self-referencing or mutually-referencing definitions are not supported.")
    for _, schema in schemas.subschemas(root):
        if "object" in schemas.types_of(schema) and schema.get("additionalProperties") is not False:
            raise Refusal(f"{path}: For 'object' type, 'additionalProperties' must be explicitly set to false")
        for keyword in schema:
            if keyword in UNSUPPORTED_KEYWORDS:
                raise Refusal(f"{path}: property '{keyword}' is not supported")
            if model.refuses_foreign_keywords and keyword not in schemas.KEYWORDS:
                raise Refusal(f"{path}: unknown keyword '{keyword}'")
        if schema.get("minItems", 0) > 1:
            raise Refusal(f"{path}: For 'array' type, 'minItems' values other than 0 or 1 are not supported")


def check_parameter_counts(roots: list[Json]) -> None:
    optional = unions = 0
    for root in roots:
        for _, schema in schemas.subschemas(root):
            for name, parameter in (schema.get("properties") or {}).items():
                optional += name not in schema.get("required", ())
                unions += isinstance(parameter, dict) and is_union(parameter)
    if optional > MAX_OPTIONAL_PARAMETERS:
        raise Refusal(f"Schemas contain too many optional parameters ({optional}; limit: {MAX_OPTIONAL_PARAMETERS}).")
    if unions > MAX_UNION_PARAMETERS:
        raise Refusal(
            f"Schemas contain too many parameters with union types ({unions}; limit: {MAX_UNION_PARAMETERS})."
        )


def is_union(schema: Json) -> bool:
    return "anyOf" in schema or len(schemas.types_of(schema)) > 1
