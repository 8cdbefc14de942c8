"""OpenAI Responses."""

from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar

from . import openai_strict, openai_updates, overflow, servers
from .handler import Context, EarlierRequest
from .openai_common import LIFETIMES, OpenAIHandler, require_offered, require_one_of, unknown_parameter
from .openai_search import ToolSearch, before_search
from .prompt import Block, Difference, as_blocks, canonical
from .records import Json
from .refusal import CallMatcher, Refusal, require_unique
from .signatures import digest, sign, signed_digests
from .streams import chunks, sse

# In cache order, named as the diagnostics name them.
SECTIONS = ("service_tier", "tools", "text_format", "reasoning_effort", "verbosity", "input")
ROLES = ("user", "assistant", "system", "developer")
INPUT_PARTS = ("input_text", "input_audio", "input_file", "input_image")
OUTPUT_PARTS = ("output_text", "refusal")
ECHOED = ("instructions", "max_output_tokens", "previous_response_id", "prompt_cache_key", "reasoning")

Event = tuple[str, Json]


def tool_names(tools: list[Json]) -> list[str]:
    return [tool["name"] for tool in tools if tool["type"] in ("function", "custom")]


class Responses(OpenAIHandler):
    name = "openai.responses"
    cache_options: ClassVar[set[str]] = {"mode", "ttl", "prewarm", "comparison_response_id"}
    request_lifetimes = tuple(LIFETIMES)

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._is_openai = self.server is servers.OPENAI
        # A name that says nothing may be a deployment of any model.
        self._model_is_known = self.is_gpt or self.server is not servers.UNKNOWN
        # xAI repeats ids in its own output, and takes reasoning back without the item that followed it.
        self._links_items = self.server is not servers.XAI
        if self._is_openai or self.server is servers.UNKNOWN:
            self.server = replace(servers.OPENAI, overflow=overflow.openai_responses)
        self.generates = not self.options.get("prewarm")
        self.output_limit = self.body.get("max_output_tokens")
        self._text_options = self.body.get("text") or {}
        self._output_format = self._text_options.get("format") or {}
        self.output_schema = self._output_format.get("schema")
        self._stored = self.body.get("store") is not False
        self._items = self._whole_input()
        self._search = ToolSearch(self.body, self._items)
        self._cacheable_blocks: list[Block] = []

    def _whole_input(self) -> list[Json]:
        given = self.body.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        previous_id = self.body.get("previous_response_id")
        if previous_id:
            previous = self.memory.requests.get((self.credential, previous_id))
            if previous is None or previous.items is None:
                message = f"Previous response with id '{previous_id}' not found."
                raise Refusal(message, param="previous_response_id", code="previous_response_not_found")
            return previous.items + items  # Stored items are assumed to keep their breakpoints.
        if not items and self.generates:
            raise Refusal("Missing required parameter: 'input'.", code="missing_required_parameter")
        return items

    def accept(self) -> None:
        super().accept()
        self.exchange.effort = openai_updates.effort_in_force(self.body, self._items)

    def read(self) -> None:
        body, prompt = self.body, self.prompt
        self.check_cache_fields()
        self._check_tools()
        if self._model_is_known:
            self._search.check_support(self.exchange.model)
            openai_updates.check_support(body, self._items)
        self.add_service_tier()
        prompt.add_settings("tools", body.get("parallel_tool_calls") is not False)
        for tool in body.get("tools") or ():
            if self.shows_tools:
                prompt.add("tools", "tool", before_search(tool))

        reasoning = body.get("reasoning") or {}
        prompt.add("text_format", "format", "" if self.output_schema is None else canonical(self._output_format))
        prompt.add_settings("reasoning_effort", reasoning.get("effort"))
        prompt.add_settings("verbosity", self._text_options.get("verbosity") or "medium")

        instructions = body.get("instructions")
        instructions_go_last = self.version >= (6, 2)
        if instructions and not instructions_go_last:
            prompt.add("input", "instructions", instructions)
            self.end_message("developer")
        context = reasoning.get("context") or "auto"
        self._read_items(all_reasoning=context == "all_turns" or (context == "auto" and self.has_breakpoints))
        self._cacheable_blocks = list(prompt.blocks)
        if instructions and instructions_go_last:
            prompt.add("input", "instructions", instructions)

    def check_strictly(self) -> None:
        if not self._is_openai:
            return
        openai_strict.check_responses(self.body, self._items)
        self._search.check_strictly()
        for item in self._items:
            owners = self.memory.reasoning_owners.get(item.get("encrypted_content") or "")
            if owners and self.credential not in owners:
                raise unverified(item)

    def _check_tools(self) -> None:
        offered = require_unique(tool_names(self.body.get("tools") or []), "Duplicate tool name: '{}'.")
        for item in self._items:
            if item.get("type") == "additional_tools":
                require_one_of(item.get("role"), ("developer",), "additional_tools.role")
                offered.update(tool_names(item["tools"]))
        choice = self.body.get("tool_choice")
        if isinstance(choice, dict):
            chosen = choice["tools"] if choice["type"] == "allowed_tools" else [choice]
            for name in tool_names(chosen):
                require_offered(name, offered)

    def _read_items(self, *, all_reasoning: bool) -> None:
        items, prompt = self._items, self.prompt
        if self._links_items:
            require_unique((item["id"] for item in items if item.get("id")), "Duplicate item found with id {}.")
        turn_start = max((index for index, item in enumerate(items) if item.get("role") == "user"), default=0)
        for index, item in enumerate(items):
            role = "assistant"
            match item.get("type") or "message":
                case "message":
                    role = item["role"]
                    require_one_of(role, ROLES, "role")
                    prompt.add("input", (role, item.get("phase")))
                    self._read_content(item["content"], role, f"input[{index}].content")
                case "function_call":
                    label = "call", item["call_id"], item.get("namespace")
                    prompt.add("input", label, item["name"] + item["arguments"])
                case "function_call_output":
                    role = "tool"
                    prompt.add("input", role, item["call_id"])
                    self._read_content(item["output"], role, f"input[{index}].output")
                case "reasoning":
                    following = items[index + 1] if index + 1 < len(items) else {}
                    self._check_reasoning(item, following)
                    if all_reasoning or index > turn_start:
                        summary = "".join(part["text"] for part in item["summary"])
                        prompt.add("input", ("reasoning", item.get("encrypted_content") or item.get("id")), summary)
                case "configuration_update":
                    prompt.add("input", "update", canonical(item, "type", "id"))
                    continue  # It is no message, so it does not end the leading developer block.
                case kind:
                    role = "tool" if kind.endswith("_output") else item.get("role") or "assistant"
                    prompt.add("input", kind, canonical(item, "type", "id", "status"))
            self.end_message(role)
        self._match_calls()

    def _match_calls(self) -> None:
        calls = CallMatcher(
            repeated="Duplicate function call found with call_id {}.",
            unanswered="No tool output found for function call {}.",
            unasked="No tool call found for function call output with call_id {}.",
            ids_may_recur=not self.is_gpt,  # This may be stricter than the real API.
        )
        functions = {item["call_id"] for item in self._items if item.get("type") == "function_call"}
        searches = {item.get("call_id") for item in self._items if item.get("type") == "tool_search_call"}
        for item in self._items:
            match item.get("type"):
                case "function_call":
                    calls.add_call(item["call_id"])
                case "function_call_output" if item["call_id"] in searches:
                    pass  # A function's output may answer a search for tools too.
                case "function_call_output" if self.body.get("conversation") and item["call_id"] not in functions:
                    pass  # The call is in a history that the server holds, and the emulator does not.
                case "function_call_output":
                    calls.add_result(item["call_id"])
        calls.require_all_answered()

    def _read_content(self, content: str | list[Json], role: str, path: str) -> None:
        for number, part in enumerate(as_blocks(content)):
            if not isinstance(content, str):
                self._check_part(part, role, f"{path}[{number}]")
            self.add_part(part)

    def _check_part(self, part: Json, role: str, path: str) -> None:
        require_one_of(part["type"], OUTPUT_PARTS if role == "assistant" else INPUT_PARTS, path)
        if role == "assistant" and "prompt_cache_breakpoint" in part:
            raise unknown_parameter(f"{path}.prompt_cache_breakpoint")
        if self.is_gpt and "cache_control" in part:
            raise unknown_parameter(f"{path}.cache_control")

    def _check_reasoning(self, item: Json, following: Json) -> None:
        if item.get("content") and not self.is_gpt:  # An open model's reasoning is plain text, and bound to nothing.
            return
        item_id = item.get("id")
        secret = item.get("encrypted_content")
        next_kind = following.get("type") or ""
        precedes_output = (
            following.get("role") == "assistant" or next_kind == "reasoning" or next_kind.endswith("_call")
        )
        # A stored reasoning item is tied by id to the message after it.
        message_replaced = self._stored and item_id and "role" in following and not following.get("id")
        if self._links_items and (message_replaced or not precedes_output):
            message = f"Item '{item_id}' of type 'reasoning' was provided without its required following item."
            raise Refusal(message, param="input")
        if not secret and not self._stored:
            message = f"Item with id '{item_id}' not found. Items are not persisted when `store` is set to false."
            raise Refusal(message, 404, param="input")
        if secret and self.settings.check_signatures and signed_digests(secret)[:1] != [digest("reasoning")]:
            raise unverified(item)

    def _diagnose(self, previous_id: str) -> Json:
        previous = self.memory.requests.get((self.credential, previous_id))
        if previous is None:
            return {"type": "comparison_response_not_found"}
        difference = self.prompt.first_difference(previous.blocks, SECTIONS)
        if previous.model != self.exchange.model:
            difference = Difference("model", previous.tokens)
        elif previous.cache_key != self.cache_key:
            difference = Difference("prompt_cache_key", previous.tokens)
        if difference is None:
            return {"type": "cache_hit"}
        return {
            "type": "cache_miss",
            "reason": f"{difference.cause}_changed",
            "cache_missed_tokens": difference.lost_tokens,
            "comparison_reusable_tokens": previous.tokens,
        }

    def reply(self) -> Json:
        output = self._output()
        response: Json = self._response(output) | {"usage": self._usage()}
        if self.turn.cut:
            response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        if self.has_breakpoints:
            response["prompt_cache_options"] = {"mode": self.mode, "ttl": self.ttl}
        compared_id = self.options.get("comparison_response_id")
        if compared_id:
            response["prompt_cache_diagnostics"] = self._diagnose(str(compared_id))

        items = self._items + output if self._stored else None
        request = EarlierRequest(self.exchange.model, self._cacheable_blocks, self.cache_key, items)
        self.memory.requests[self.credential, response["id"]] = request
        return response

    def _response(self, output: list[Json]) -> Json:
        return {name: self.body.get(name) for name in ECHOED} | {
            "id": self.new_id("resp_"),
            "object": "response",
            "created_at": int(self.exchange.time),
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "metadata": self.body.get("metadata") or {},
            "model": self.exchange.model,
            "output": output,
            "parallel_tool_calls": self.body.get("parallel_tool_calls") is not False,
            "store": self._stored,
            "tool_choice": self.body.get("tool_choice") or "auto",
            "tools": self.body.get("tools") or [],
            "usage": None,
        }

    def _output(self) -> list[Json]:
        output: list[Json] = []
        if self.turn.thinking is not None:
            output.append(self._reasoning_item(self.turn.thinking))
        ends_empty = self.generates and not self.calls and not self.turn.cut
        if self.turn.text or ends_empty:
            output.append(self._message_item())
        called = [call.name for call in self.calls]
        output += self._search.items_before(called, self.new_id("tsc_"), self.new_id("tso_"))
        for index, call in enumerate(self.calls):
            item = {"type": "function_call", "id": self.new_id("fc_", index), "status": "completed"}
            namespace = self._search.namespace_of(call.name)
            if namespace:
                item["namespace"] = namespace
            output.append(item | {"call_id": call.id, "name": call.name, "arguments": call.arguments})
        if self.turn.cut and output:
            output[-1]["status"] = "incomplete"
        return output

    def _reasoning_item(self, thinking: str) -> Json:
        secret = sign("reasoning", thinking)
        self.memory.reasoning_owners[secret].add(self.credential)
        summary = [{"type": "summary_text", "text": thinking}] if thinking else []
        return {"type": "reasoning", "id": self.new_id("rs_"), "summary": summary, "encrypted_content": secret}

    def _message_item(self) -> Json:
        message: Json = {"type": "message", "id": self.new_id("msg_"), "status": "completed", "role": "assistant"}
        if self.version >= (5, 4):
            message["phase"] = "commentary" if self.calls else "final_answer"
        message["content"] = [{"type": "output_text", "text": self.turn.text, "annotations": [], "logprobs": []}]
        return message

    def _usage(self) -> Json:
        counts = self.exchange
        usage: Json = {
            "input_tokens": counts.input_tokens,
            "output_tokens": counts.output_tokens,
            "output_tokens_details": {"reasoning_tokens": self.thinking_tokens},
            "total_tokens": counts.input_tokens + counts.output_tokens,
        }
        if self.settings.report_cache:
            details: Json = {"cached_tokens": counts.cached_tokens, "cache_write_tokens": counts.written_tokens}
            if self.has_breakpoints:
                details["cache_write_tokens_details"] = {
                    f"ttl_{name}_tokens": counts.written_by_ttl.get(ttl, 0) for name, ttl in LIFETIMES.items()
                }
            usage["input_tokens_details"] = details
        return usage

    def events(self, reply: Json) -> Iterator[str]:
        events = opening_events(reply)
        for index, item in enumerate(reply["output"]):
            events += [(f"response.{kind}", data | {"output_index": index}) for kind, data in item_events(item)]
        events.append((f"response.{reply['status']}", {"response": reply}))
        return numbered(events)

    def error_events(self, refusal: Refusal) -> list[str]:
        """OpenAI finds that a prompt is too long only once the stream is open."""
        if not self.streams or refusal.code != overflow.OPENAI_CODE:
            return []
        failed = self._response([]) | {"status": "failed", "error": {"code": refusal.code, "message": refusal.message}}
        events = [*opening_events(failed), ("error", self.error(refusal)), ("response.failed", {"response": failed})]
        return list(numbered(events))


def unverified(item: Json) -> Refusal:
    message = f"The encrypted content for item {item.get('id')} could not be verified."
    return Refusal(message, code="invalid_encrypted_content")


def numbered(events: list[Event]) -> Iterator[str]:
    for number, (kind, data) in enumerate(events):
        yield sse({"type": kind, "sequence_number": number, **data})


def opening_events(response: Json) -> list[Event]:
    start: Json = response | {
        "status": "in_progress",
        "output": [],
        "usage": None,
        "error": None,
        "incomplete_details": None,
    }
    return [("response.created", {"response": start}), ("response.in_progress", {"response": start})]


def item_events(item: Json) -> Iterator[Event]:
    place: Json = {"item_id": item["id"]}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"status": "in_progress", "arguments": ""}}
        for piece in chunks(item["arguments"]):
            yield "function_call_arguments.delta", place | {"delta": piece}
        yield "function_call_arguments.done", place | {"name": item["name"], "arguments": item["arguments"]}
    elif item["type"] == "message":
        yield "output_item.added", {"item": item | {"status": "in_progress", "content": []}}
        for part in item["content"]:
            yield from part_events(part, place | {"content_index": 0}, "content_part", "output_text")
    elif item["type"] in ("tool_search_call", "tool_search_output"):
        yield "output_item.added", {"item": item | {"status": "in_progress"}}
    else:
        yield "output_item.added", {"item": {"type": "reasoning", "id": item["id"], "summary": []}}
        for part in item["summary"]:
            yield from part_events(
                part, place | {"summary_index": 0}, "reasoning_summary_part", "reasoning_summary_text"
            )
    yield "output_item.done", {"item": item}


def part_events(part: Json, place: Json, part_event: str, text_event: str) -> Iterator[Event]:
    scores = {"logprobs": part["logprobs"]} if "logprobs" in part else {}
    yield f"{part_event}.added", place | {"part": part | {"text": ""}}
    for piece in chunks(part["text"]):
        yield f"{text_event}.delta", place | scores | {"delta": piece}
    yield f"{text_event}.done", place | scores | {"text": part["text"]}
    yield f"{part_event}.done", place | {"part": part}
