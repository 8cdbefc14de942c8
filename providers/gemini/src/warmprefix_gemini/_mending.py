"""What generateContent would refuse, changed into what it takes.

Each change depends only on the thing changed and the model, so the prefix stays stable. What the API takes as it is
stays as it is.
"""

import re
from collections.abc import Sequence

from warmprefix import File, Message, Opaque, Text, Tool, ToolCall, ToolResult
from warmprefix.toolkit import ModelProfile, file_as_text, is_false_image, media_type_of, respell

from ._schemas import tool_schema
from ._wire import Json

Part = Text | File | ToolCall | ToolResult | Opaque

_LEGAL_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_.:-]{0,127}")
_IMAGES_AND_PDF = re.compile(r"image/(png|jpeg|webp|heic|heif|gif|avif)|application/pdf")
_OTHER_MEDIA = re.compile(r"(audio|video|text)/.+")
_NOT_ON_VERTEX = re.compile(r"application/(json|rtf|x-javascript|x-typescript|x-python-code|x-ipynb\+json)")
_TYPES_IN_RESPONSES = {"image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain"}


def wire_name(name: str) -> str:
    if _LEGAL_NAME.fullmatch(name):
        return name
    # This also catches a name that is wrong only in its first character.
    return respell(name, illegal=r"^[^a-zA-Z_]|[^a-zA-Z0-9_.:-]", limit=128)


def mend_tool(tool: Tool) -> Tool:
    update: Json = {}
    if wire_name(tool.name) != tool.name:
        update["name"] = wire_name(tool.name)
    schema = tool_schema(tool.parameters)
    if schema is not tool.parameters:
        update["parameters"] = schema
    return tool.model_copy(update=update) if update else tool


def mend_calling_config(given: Json) -> Json:
    """The `functionCallingConfig` of the options."""
    config = dict(given)
    if "allowedFunctionNames" in config:
        config["allowedFunctionNames"] = [wire_name(name) for name in config["allowedFunctionNames"]]
    if config.get("streamFunctionCallArguments"):
        del config["streamFunctionCallArguments"]  # A call is only ever handed over whole.
    return config


def calls_out_of_turn(messages: Sequence[Message]) -> list[int]:
    """The positions of the messages that call tools with no user's message before them, which the API demands."""
    positions = []
    previous_role = "assistant"
    for position, message in enumerate(messages):
        if message.role == previous_role == "assistant" and message.tool_calls:
            positions.append(position)
        previous_role = message.role
    return positions


class Mender:
    """Mends messages for one model on one platform."""

    def __init__(self, profile: ModelProfile, *, vertex: bool) -> None:
        self._profile = profile
        self._vertex = vertex

    def turns(self, message: Message) -> list[Message]:
        """The message as one turn, or as two where tool results must have theirs to themselves."""
        parts = [self._part(part) for part in message.parts if not _is_void(part)]
        if message.role == "assistant" or not message.tool_results or self.may_mix(message):
            return [message.with_parts(parts)]

        results: list[Part] = []
        others: list[Part] = []
        for part in parts:
            if not isinstance(part, ToolResult):
                others.append(part)
                continue
            inside = [item for item in part.content if self._fits_in_response(item)]
            outside = [item for item in part.content if not self._fits_in_response(item)]
            if outside:
                part = part.model_copy(update={"content": tuple(inside)})
                others += [Text(text=f"Files from the result of {part.name} (result {len(results) + 1}):"), *outside]
            results.append(part)
        return [message.with_parts(turn) for turn in (results, others) if turn]

    def may_mix(self, message: Message) -> bool:
        """Whether text and files may stand beside this message's tool results.

        Parallel calls need a turn of exactly one part each. From Gemini 3.6 Vertex, and so any gateway to it, takes
        a mixed turn for the model's own.
        """
        return self._profile.takes_mixed_turns and len(message.tool_results) == 1

    def _part(self, part: Part) -> Part:
        if isinstance(part, File):
            return self._file(part)
        if not isinstance(part, ToolCall | ToolResult):
            return part
        if not _LEGAL_NAME.fullmatch(part.name):
            part = part.model_copy(update={"name": wire_name(part.name)})
        if isinstance(part, ToolResult) and any(isinstance(item, File) for item in part.content):
            content = tuple(self._file(item) if isinstance(item, File) else item for item in part.content)
            part = part.model_copy(update={"content": content})
        return part

    def _file(self, file: File) -> File | Text:
        if file.url is not None and not file.media_type:
            return file  # The server finds out the type of a link.
        true_type = media_type_of(file)
        if file.data != b"" and not is_false_image(file):
            # Sound and video have many names for one format, so for those the stated one is the safer.
            if _IMAGES_AND_PDF.fullmatch(true_type) or (self._takes(true_type) and not self._takes(file.media_type)):
                return file.model_copy(update={"media_type": true_type})
            if self._takes(true_type):
                return file
        return Text(text=file_as_text(file))

    def _takes(self, media_type: str) -> bool:
        if _IMAGES_AND_PDF.fullmatch(media_type) or _OTHER_MEDIA.fullmatch(media_type):
            return True
        return not self._vertex and bool(_NOT_ON_VERTEX.fullmatch(media_type))

    def _fits_in_response(self, item: Text | File) -> bool:
        """Inside is better than after: a user's turn makes the model lose its thoughts of this one."""
        if isinstance(item, Text):
            return True
        return self._profile.takes_files_in_results and item.url is None and item.media_type in _TYPES_IN_RESPONSES


def _is_void(part: Part) -> bool:
    """A part must hold data, or at least a signature. A call without a name is none."""
    if not isinstance(part, Opaque):
        return False
    return part.data.keys() <= {"thought"} or part.data.get("functionCall") == {}
