"""The fields of the SDK's GenerateContentConfig, as the fields of a body that the SDK would make of them.

The body goes to the SDK ready-made, so the SDK's own conversion never sees these.
"""

import copy
from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter, ValidationError

from warmprefix import ConfigError

from ._wire import Json, camel_case

_TOP_LEVEL = {
    "cacheControl",
    "continuationToken",
    "labels",
    "modelArmorConfig",
    "outputConfig",
    "safetySettings",
    "serviceTier",
    "store",
    "toolConfig",
    "tools",
}
_CLIENT_SIDE = {"automaticFunctionCalling", "automaticContinuation", "shouldReturnHttpResponse"}
_WIRE_NAMES = {"modelSelectionConfig": "modelConfig", "generationOutputConfig": "outputConfig"}
_IMAGE_OUTPUT_NAMES = {"outputMimeType": "mimeType", "outputCompressionQuality": "compressionQuality"}


def encode_options(options: Json) -> Json:
    """A body without its prompt. It always has a `generationConfig`. Raises ConfigError for a bad option."""
    if not options:
        return {"generationConfig": {}}
    body: Json = {}
    generation: Json = {}
    for sdk_name, value in _validated(options).items():
        name = _WIRE_NAMES.get(sdk_name, sdk_name)
        if name in _TOP_LEVEL:
            body[name] = value
        elif name not in _CLIENT_SIDE:
            generation[name] = value
    if isinstance(generation.get("speechConfig"), str):
        generation["speechConfig"] = {"voiceConfig": {"prebuiltVoiceConfig": {"voiceName": generation["speechConfig"]}}}
    image = generation.get("imageConfig", {})
    for sdk_name, name in _IMAGE_OUTPUT_NAMES.items():
        if sdk_name in image:
            image.setdefault("imageOutputOptions", {})[name] = image.pop(sdk_name)
    body["generationConfig"] = generation
    return body


def _validated(given: Json) -> Json:
    from google.genai import types

    options = dict(given)
    schema = options.pop("response_schema", None) or options.pop("responseSchema", None)
    if schema:
        options |= _schema_option(schema, camel_case(options).get("responseMimeType"))
    try:
        config = types.GenerateContentConfig.model_validate(options)
    except ValidationError as error:
        names = ", ".join(dict.fromkeys(str(item["loc"][0]) for item in error.errors()))
        raise ConfigError(f"Fix the options {names}: Gemini takes the fields of GenerateContentConfig.") from None
    if not all(isinstance(tool, types.Tool) for tool in config.tools or ()):
        raise ConfigError("The option 'tools' takes Google's own tools. Give functions to the conversation's `tools=`.")
    return config.model_dump(mode="json", by_alias=True, exclude_none=True)


def _schema_option(schema: Any, media_type: str | None) -> Json:
    from google.genai import _transformers, types

    try:
        if isinstance(schema, dict | types.Schema) or media_type == "text/x.enum":
            # The SDK inlines references and fixes the order of properties. It does so in place.
            return {"response_schema": _transformers.t_schema(None, copy.deepcopy(schema))}
        return {"response_json_schema": TypeAdapter(schema).json_schema()}
    except (ValueError, TypeError, LookupError, RuntimeError) as error:
        raise ConfigError(
            "The option 'response_schema' is neither a type that pydantic knows nor a schema in Gemini's subset of "
            "OpenAPI. Pass a JSON Schema as 'response_json_schema'."
        ) from error


def with_extra_body(fields: Json, extra: Mapping[str, Any]) -> Json:
    """Lay `extra` over a copy of the fields as the SDK does: object by object, under the spelling already there."""
    merged = dict(fields)
    spellings = {_unspelt(key): key for key in fields}
    for given_key, value in extra.items():
        key = spellings.get(_unspelt(given_key), given_key)
        if isinstance(value, dict) and isinstance(merged.get(key), dict):
            merged[key] = with_extra_body(merged[key], value)
        else:
            merged[key] = value
    return merged


def _unspelt(key: str) -> str:
    return key.replace("_", "").lower()
