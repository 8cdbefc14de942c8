"""What Gemini refuses, beyond what every emulator does. Bodies come with their keys in camelCase."""

import re

from . import images, schemas
from .gemini_common import GeminiHandler, as_list, declared_functions, parts_with
from .records import Json
from .refusal import Refusal

FUNCTION_NAME = r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}"
# JSON Schema's, which the OpenAPI subset in `parameters` and `responseSchema` lacks.
NOT_IN_OPENAPI = ("$schema", "$ref", "$defs", "const", "exclusiveMinimum", "exclusiveMaximum")
UNSUPPORTED_MEDIA = r"application/(octet-stream|zip|msword|vnd\.openxmlformats.*)|image/svg\+xml"


def check_sampling(config: Json) -> None:
    for key, field, highest in (("temperature", "temperature", 2), ("topP", "top_p", 1)):
        if not 0 <= float(config.get(key, 0)) <= highest:
            raise Refusal(f"GenerateContentRequest.generation_config.{field}: must be in the range [0.0, {highest}.0].")


def check_tools(body: Json) -> None:
    for index, function in enumerate(declared_functions(body)):
        path = f"GenerateContentRequest.tools[0].function_declarations[{index}]"
        if not re.fullmatch(FUNCTION_NAME, function["name"]):
            raise Refusal(
                f"{path}.name: Invalid function name. Must start with a letter or an underscore. Must be "
                "alphanumeric, underscores, dots, colons or dashes, with a maximum length of 128."
            )
        check_openapi_schema(function.get("parameters"))
        schema = function.get("parameters") or function.get("parametersJsonSchema")
        if schema and str(schema.get("type")).lower() != "object":
            raise Refusal(f"{path}.parameters: the schema should be of type OBJECT.")


def check_openapi_schema(root: Json | None) -> None:
    for _, schema in schemas.subschemas(root):
        for keyword in NOT_IN_OPENAPI:
            if keyword in schema:
                raise Refusal(GeminiHandler.unknown_field.format(keyword))


def check_output(config: Json, version: tuple[int, int], *, has_functions: bool) -> None:
    media_type = config.get("responseMimeType", "text/plain")
    json_schema = config.get("responseJsonSchema")
    openapi_schema = config.get("responseSchema")
    if json_schema and openapi_schema:
        raise Refusal("response_schema must be omitted when response_json_schema is set.")
    if (json_schema or openapi_schema) and media_type == "text/plain":
        raise Refusal("A response schema with a response mime type 'text/plain' is unsupported.")
    if media_type == "application/json" and has_functions and version < (3, 0):
        raise Refusal("Function calling with a response mime type: 'application/json' is unsupported")
    check_openapi_schema(openapi_schema)
    if json_schema and schemas.is_recursive(json_schema, through_required_only=True):
        raise Refusal("response_json_schema: a cyclic reference may only be used in a property that is not required.")


def check_contents(contents: list[Json], version: tuple[int, int]) -> None:
    if contents and parts_with(contents[0], "functionCall"):
        raise Refusal(
            "Please ensure that function call turn comes immediately after a user turn or after a function "
            "response turn."
        )
    for index, content in enumerate(contents):
        for number, part in enumerate(as_list(content.get("parts"))):
            check_part(part, f"GenerateContentRequest.contents[{index}].parts[{number}]", version)
        answers_parallel_calls = len(parts_with(content, "functionResponse")) > 1
        has_media = parts_with(content, "inlineData") or parts_with(content, "fileData")
        if version < (3, 0) and answers_parallel_calls and has_media:
            raise Refusal(
                "Please ensure that the number of function response parts is equal to the number of function "
                "call parts of the function call turn."
            )


def check_part(part: Json, path: str, version: tuple[int, int]) -> None:
    media_type = part.get("inlineData", {}).get("mimeType", "")
    if re.fullmatch(UNSUPPORTED_MEDIA, media_type):
        raise Refusal(f"Unsupported MIME type: {media_type}")
    if media_type.startswith("image/") and images.is_text(part["inlineData"].get("data", "")):
        raise Refusal("Unable to process input image.")
    for key, field in (("functionCall", "function_call"), ("functionResponse", "function_response")):
        if key in part and not part[key].get("name"):
            raise Refusal(f"{path}.{field}.name: Name cannot be empty.")
    result = part.get("functionResponse", {})
    if not isinstance(result.get("response", {}), dict):
        raise Refusal(f"Invalid value at '{path}.function_response.response': it must be an object.")
    attachments = as_list(result.get("parts"))
    if attachments and version < (3, 0):
        raise Refusal("Multimodal function responses are not supported for this model.")
    for attachment in attachments:
        check_part(attachment, path, version)


def check_last_turn(last: Json, model: str, version: tuple[int, int], *, on_vertex: bool) -> None:
    if version < (3, 6) and "3.5-flash-lite" not in model:
        return
    results = parts_with(last, "functionResponse")
    is_mixed = 0 < len(results) < len(as_list(last.get("parts")))
    if last.get("role") == "model" or (on_vertex and is_mixed):
        raise Refusal("Requests ending with a model turn are not supported.")
