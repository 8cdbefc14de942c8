"""Renaming the parameters that a model refuses, such as OData's `$filter`."""

import copy

from .._messages import ToolCall
from .._schemas import Schema
from ._names import respell


class ParameterNames:
    """Gives a tool's parameters legal names, and calls their own names back. An adapter keeps one."""

    def __init__(self) -> None:
        self._own: dict[str, str] = {}  # A wire name holds a hash of the own name, so an entry is always true.

    def legal(self, root: Schema) -> Schema:
        """The schema with at most 64 letters, digits and `_.-` in each of its root's properties."""
        names = {name: respell(name, illegal=r"[^a-zA-Z0-9_.-]") for name in root.get("properties") or ()}
        if all(name == wire_name for name, wire_name in names.items()):
            return root
        self._own |= {wire_name: name for name, wire_name in names.items() if wire_name != name}
        renamed = root | {"properties": {names[name]: value for name, value in root["properties"].items()}}
        if isinstance(root.get("required"), list):
            renamed["required"] = [names.get(name, name) for name in root["required"]]
        return renamed

    def restored(self, call: ToolCall) -> ToolCall:
        """The call under the caller's own names. Its `native["input"]` keeps what the model wrote, to be sent back."""
        if self._own.keys().isdisjoint(call.arguments):
            return call
        arguments = {self._own.get(name, name): value for name, value in call.arguments.items()}
        native = (call.native or {}) | {"input": copy.deepcopy(call.arguments)}
        return call.model_copy(update={"arguments": arguments, "raw_arguments": None, "native": native})
