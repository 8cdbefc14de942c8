"""Structured output: the schema that is sent for a type, and the validation of the reply."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import JsonValue, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic_core import from_json

from ._errors import ConfigError, OutputError, describe
from ._messages import Message, Text
from ._model import Frozen

_CODE_FENCE = re.compile(r"\s*```(?:json)?\s*\n(.*)\n\s*```\s*", re.S)
_NO_OUTPUT = {
    "refusal": "The model refused to give the output.",
    "length": "The output was cut off. Raise the output limit, and ask again.",
    "interrupted": "The stream was stopped before the output was whole.",
    "tool_calls": "The model called a tool instead. Send the results: the last reply has the output.",
}


class OutputSchema(Frozen):
    """The part of an output type that is sent and saved."""

    json_schema: dict[str, Any]
    wrapped: bool
    """APIs want an object at the root, so any other type stands under its key "value"."""


@dataclass(frozen=True)
class Output:
    schema: OutputSchema
    validator: TypeAdapter[Any]

    def parse(self, text: str, stop_reason: str) -> Any:
        if stop_reason in _NO_OUTPUT:
            raise OutputError(_NO_OUTPUT[stop_reason], text)
        if not text:
            raise OutputError(f"The reply ended with {stop_reason!r}, and holds no output. Ask again.")
        try:
            value = self.validator.validate_json(_unfenced(text))
        except ValidationError as error:
            raise OutputError(f"The reply does not fit the output type: {describe(error)}.", text) from None
        return value.value if self.schema.wrapped else value


def without_preamble(message: Message) -> str:
    """The reply's text from the first part at which it is a JSON object, or else all of it.

    A model may say what it is about to do, use a tool on the server, and only then answer.
    """
    texts = [part.text for part in message.parts if isinstance(part, Text)]
    if len(texts) > 1:
        for start in range(len(texts)):
            rest = "".join(texts[start:])
            with suppress(ValueError):
                if isinstance(from_json(_unfenced(rest)), dict):
                    return rest
    return message.text


def _unfenced(text: str) -> str:
    """A model that was asked in a note, not bound by the API, often fences its answer."""
    fenced = _CODE_FENCE.fullmatch(text)
    return fenced[1] if fenced else text


def output_of(annotation: Any) -> Output:
    try:
        hash(annotation)
    except TypeError:
        raise ConfigError(f"output takes a type, such as a pydantic model, not {annotation!r:.80}.") from None
    try:
        return _output_of(annotation)
    except (PydanticUserError, NameError, SyntaxError) as error:
        problem = str(error).splitlines()[0]
        raise ConfigError(f"The output type {annotation!r:.80} has no JSON Schema: {problem}") from None


@lru_cache(maxsize=256)
def _output_of(annotation: Any) -> Output:
    validator = TypeAdapter(annotation)
    wrapped = "properties" not in validator.json_schema()
    if wrapped:
        validator = _wrapper(annotation)
    return Output(OutputSchema(json_schema=validator.json_schema(), wrapped=wrapped), validator)


def saved_output(schema: OutputSchema) -> Output:
    """Types are not saved, so without its type a saved schema gives plain JSON."""
    return Output(schema, _wrapper(JsonValue) if schema.wrapped else TypeAdapter(JsonValue))


def _wrapper(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(create_model("Output", value=(annotation, ...)))
