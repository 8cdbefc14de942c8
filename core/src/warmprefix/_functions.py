"""Python functions as tools: a schema from the signature, and validated calls."""

import functools
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from ._errors import ConfigError, describe


class BadArgumentsError(Exception):
    """The model's arguments do not fit the signature."""


class _WithoutTitles(GenerateJsonSchema):
    """A title that repeats the field's name is paid for in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@dataclass(frozen=True)
class _Signature:
    parameters: tuple[inspect.Parameter, ...]
    model: type[BaseModel]
    schema: dict[str, Any]


# A stateless worker passes the same functions for every request.
_signatures: WeakKeyDictionary[Callable[..., Any], _Signature] = WeakKeyDictionary()


class ValidatedFunction:
    """Takes the model's arguments as keywords, and calls the function with what they validate to."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        named = function.func if isinstance(function, functools.partial) else function
        self.name: str = getattr(named, "__name__", type(named).__name__)
        self.description = inspect.getdoc(named) or ""
        if self.name == "<lambda>":
            raise ConfigError("A lambda has no name for its tool. Use def, or Tool(name=..., function=...).")

        if not inspect.isfunction(function):
            self._signature = _read_signature(function, self.name, named.__module__)
        else:
            if function not in _signatures:
                _signatures[function] = _read_signature(function, self.name, named.__module__)
            self._signature = _signatures[function]
        self.schema = self._signature.schema

    def __call__(self, /, **arguments: Any) -> Any:
        try:
            validated = self._signature.model.model_validate_json(json.dumps(arguments))
        except ValidationError as error:
            raise BadArgumentsError(describe(error)) from None
        positional, keywords = [], {}
        for parameter, (_, value) in zip(self._signature.parameters, validated, strict=True):
            if parameter.kind is parameter.POSITIONAL_ONLY:
                positional.append(value)
            else:
                keywords[parameter.name] = value
        return self.function(*positional, **keywords)


def _read_signature(function: Callable[..., Any], name: str, module: str) -> _Signature:
    # What a partial has bound is the programmer's, and not for the model to see or replace.
    bound = function.keywords if isinstance(function, functools.partial) else {}
    try:
        parameters = [each for each in inspect.signature(function).parameters.values() if each.name not in bound]
        # Numbered fields with aliases, since a parameter may be called "json" or "model_config".
        fields: dict[str, Any] = {f"field_{index}": _field(each) for index, each in enumerate(parameters)}
        model = create_model(name, __config__=ConfigDict(extra="forbid"), __module__=module, **fields)
        schema = model.model_json_schema(schema_generator=_WithoutTitles)
    except (PydanticUserError, NameError, TypeError, ValueError) as error:
        problem = str(error).splitlines()[0].partition(". ")[0]
        raise ConfigError(
            f"The function {name!r} has no schema: {problem}. Annotate its parameters with types that JSON can "
            "hold, or write Tool(name=..., parameters=..., function=...)."
        ) from None
    del schema["title"]
    return _Signature(tuple(parameters), model, schema)


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise TypeError(f"it takes {parameter}")
    annotation = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[annotation, Field(alias=parameter.name)], default
