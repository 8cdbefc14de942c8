"""Reads a Converse request: checks it and lays it out in cache order."""

from collections.abc import Iterator

from .claude import Claude
from .converse_models import NOVA, Model
from .converse_points import Points, extraneous
from .handler import Handler
from .prompt import MEDIA_TOKENS, Prompt, canonical
from .records import Json
from .refusal import CallMatcher, Refusal, require_unique
from .signatures import digest, sign, signed_digests

MEDIA = ("image", "document", "video", "audio")
TOOL_CHANGES = ("toolAddition", "toolRemoval")
TOOL_KINDS = ("toolSpec", "systemTool")
SYSTEM_KINDS = ("text", "guardContent")
RESULT_KINDS = ("text", "json", "image", "document", "video", "searchResult")
MESSAGE_KINDS = (
    *SYSTEM_KINDS,
    *MEDIA,
    *TOOL_CHANGES,
    "toolUse",
    "toolResult",
    "reasoningContent",
    "citationsContent",
    "searchResult",
)


def kind_of(block: Json, allowed: tuple[str, ...], path: str) -> str:
    """A block's one key."""
    if len(block) != 1:
        raise Refusal(f"The object at {path} must set exactly one of the following keys: {', '.join(allowed)}.")
    [kind] = block
    if kind not in allowed:
        raise extraneous(path, kind)
    return kind


def own_fields(body: Json) -> Json:
    """The fields that Bedrock hands to the model as they are."""
    return body.get("additionalModelRequestFields") or {}


def output_format(body: Json) -> Json:
    return (body.get("outputConfig") or {}).get("textFormat") or {}


def starts_turn(message: Json) -> bool:
    is_input = any(block.keys().isdisjoint(("toolResult", "cachePoint")) for block in message["content"])
    return is_input and message["role"] == "user"


class PromptReader:
    """Fills a handler's prompt from its body."""

    def __init__(self, handler: Handler, model: Model) -> None:
        self._handler = handler
        self._body = handler.body
        self._prompt = handler.prompt
        self._model = model
        self._claude = Claude(handler.exchange.model)
        self.points = Points(model, handler.prompt)
        self._tool_names: set[str] = set()
        self._bound_content = Prompt()  # What reasoning is bound to: the content before it, without settings.
        self._calls = CallMatcher(
            repeated="The toolUse blocks at messages contain duplicate Ids: {}",
            unanswered="Expected toolResult blocks in the next message for the following Ids: {}",
            unasked="The toolResult block with the Id {} has no toolUse block in the previous turn.",
            ids_may_recur=model.family != "claude",
        )

    def read(self) -> None:
        body = self._body
        tool_config = body.get("toolConfig") or {}
        choice = tool_config.get("toolChoice") or {"auto": {}}
        self._prompt.add_settings("tools", choice if self._model is NOVA else None)
        if "toolConfig" in body:
            self._read_tools(tool_config["tools"])
        if kind_of(choice, ("auto", "any", "tool"), "toolConfig/toolChoice") == "tool":
            self._require_tool(choice["tool"]["name"], "toolConfig.toolChoice")

        self._prompt.add_settings("system", output_format(body))
        for kind, block, _ in self._blocks("system", body.get("system") or [], SYSTEM_KINDS, "system"):
            if block[kind] == "":
                raise Refusal("The system field can't be empty. Add text to it, and try again.")
            self._add("system", "system", kind, block)

        thinking = dict(own_fields(body).get("thinking") or {})
        thinking.pop("block_binding", None)
        self._prompt.add_settings("messages", choice, thinking, (body.get("outputConfig") or {}).get("effort"))
        self._read_messages(body.get("messages") or [])
        self.points.check()

    def sign_reasoning(self, text: str) -> str:
        """Sign reasoning that directly follows what has been read."""
        return sign(text, self._bound_content.end.key)

    def _blocks(
        self, section: str, items: list[Json], kinds: tuple[str, ...], path: str
    ) -> Iterator[tuple[str, Json, str]]:
        """The kind, content and path of each item that is no cache point. The points are noted on the way."""
        before = None
        for index, item in enumerate(items):
            where = f"{path}/{index}"
            kind = kind_of(item, (*kinds, "cachePoint"), where)
            if kind == "cachePoint":
                self.points.add(item[kind], section, before, where)
            else:
                yield kind, item, where
                self.points.end_block()
            before = item

    def _read_tools(self, tools: list[Json]) -> None:
        if not tools:
            raise Refusal("toolConfig.tools: Member must have length greater than or equal to 1")
        names = []
        for kind, tool, _ in self._blocks("tools", tools, TOOL_KINDS, "toolConfig/tools"):
            names.append(tool[kind]["name"])
            self._add("tools", "tool", kind, tool)
        self._tool_names = require_unique(names, "The tool {} is already defined at toolConfig.tools.")

    def _require_tool(self, name: str, path: str) -> None:
        if name not in self._tool_names:
            raise Refusal(f"{path}: The tool {name} is not found in toolConfig.tools.")

    def _read_messages(self, messages: list[Json]) -> None:
        if not messages:
            raise Refusal("A conversation must start with a user message. Add one, and try again.")
        turn_start = max((index for index, message in enumerate(messages) if starts_turn(message)), default=0)
        previous_role = ""
        for index, message in enumerate(messages):
            role, path = message["role"], f"messages/{index}"
            self._check_message(message, path)
            if role != "user" and role != previous_role:
                self._calls.require_all_answered()
            for kind, block, where in self._blocks("messages", message["content"], MESSAGE_KINDS, f"{path}/content"):
                if kind == "reasoningContent":
                    self._read_reasoning(block[kind], where, is_old=index < turn_start)
                else:
                    self._check_block(role, kind, block, where)
                    self._add("messages", role, kind, block)
            previous_role = role
        self._calls.require_all_answered()

    def _check_message(self, message: Json, path: str) -> None:
        role = message["role"]
        if role not in ("user", "assistant", "system"):
            raise Refusal(f"{path}.role: Member must satisfy enum value set: [user, assistant, system]")
        if role == "system" and not self._claude.takes_system_messages:
            raise Refusal(f"{path}: This model doesn't support system messages.")
        if not message["content"]:
            raise Refusal(f"The content field in the Message object at {path} is empty.")

    def _check_block(self, role: str, kind: str, block: Json, path: str) -> None:
        content = block[kind]
        if kind in ("toolUse", "toolResult") and "toolConfig" not in self._body:
            raise Refusal("The toolConfig field must be defined when using toolUse and toolResult content blocks.")
        if kind == "text" and not content.strip():
            raise Refusal(f"The text field in the ContentBlock object at {path} is blank.")

        if kind == "toolUse":
            if not isinstance(content["input"], dict):
                raise Refusal(f"The format of the value at {path}.toolUse.input is invalid. Provide a json object.")
            self._calls.add_call(content["toolUseId"])
        elif kind == "toolResult":
            self._calls.add_result(content["toolUseId"])
            check_result(content, f"{path}/toolResult")
        elif kind in TOOL_CHANGES:
            if role != "system":
                raise Refusal(f"{path}: {kind} is only permitted in system messages")
            self._require_tool(content["tool"]["name"], path)
        elif role == "user":
            self._calls.require_all_answered()

    def _read_reasoning(self, reasoning: Json, path: str, *, is_old: bool) -> None:
        content = reasoning.get("reasoningText") or {"text": "", "signature": reasoning["redactedContent"]}
        is_claude = self._model.family == "claude"
        if is_claude and not self._is_valid(content, path):
            return
        if not is_claude or not is_old or self._claude.keeps_old_thinking:
            self._prompt.add("messages", content.get("signature"), content["text"])

    def _is_valid(self, reasoning: Json, path: str) -> bool:
        """False if Claude leaves this reasoning out. Raises if it refuses the request instead."""
        if not reasoning.get("signature"):
            raise Refusal(f"The model returned the following errors: {path}.thinking.signature: Field required")
        if not self._handler.settings.check_signatures:
            return True
        invalid = f"The model returned the following errors: {path}: Invalid `signature` in `thinking` block"
        signed = signed_digests(reasoning["signature"])
        if signed[:1] != [digest(reasoning["text"])]:
            raise Refusal(invalid)
        if signed[1:] == [digest(self._bound_content.end.key)] or not self._claude.binds_thinking:
            return True
        binding = (own_fields(self._body).get("thinking") or {}).get("block_binding") or {}
        if binding.get("prefix_mismatch_behavior") == "drop_block":
            return False
        raise Refusal(f"{invalid}. The block is bound to a different conversation.")

    def _add(self, section: str, role: str, kind: str, block: Json) -> None:
        content = block[kind]
        if kind == "toolResult":
            self._lay_out(section, (role, kind, content.get("status") == "error"), content["toolUseId"])
            for inner in content["content"]:
                self._add(section, kind, next(iter(inner)), inner)
        elif kind == "text":
            self._lay_out(section, (role, kind), content)
        elif kind == "json":
            self._lay_out(section, (role, kind), canonical(block))
        elif kind in MEDIA and content["source"].keys() & {"bytes", "s3Location"}:
            self._lay_out(section, (role, canonical(content)), "", MEDIA_TOKENS)
        else:
            self._lay_out(section, (role, kind), canonical(content, "type"))

    def _lay_out(self, section: str, label: object, text: str, tokens: int = 0) -> None:
        self._bound_content.add(section, (label, text))
        self._prompt.add(section, label, text, tokens=tokens)


def check_result(result: Json, path: str) -> None:
    for index, block in enumerate(result["content"]):
        kind_of(block, RESULT_KINDS, f"{path}/content/{index}")
    if result.get("status") == "error" and not result["content"]:
        raise Refusal(f"The content field at {path} cannot be empty when status value is error.")
