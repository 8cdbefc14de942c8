"""OpenAI Responses."""

from collections.abc import Iterator
from typing import ClassVar

from .api import Answered, Pairing, Refusal, as_blocks, digest, sign, signed, split, sse, unique
from .openai_common import LIFETIMES, MEDIA, OpenAI, choose, known
from .prefix import fields
from .records import Json

# In cache order, named as the diagnostics name them.
SECTIONS = ("tools", "text_format", "reasoning_effort", "verbosity", "input")
INPUT_PARTS = ("input_text", *sorted(kind for kind in MEDIA if kind.startswith("input_")))
ECHOED = ("instructions", "max_output_tokens", "previous_response_id", "prompt_cache_key", "reasoning")


class Responses(OpenAI):
    name = "openai.responses"
    cache_options: ClassVar[set[str]] = {"mode", "ttl", "prewarm", "comparison_response_id"}
    request_lifetimes = tuple(LIFETIMES)

    def accept(self) -> None:
        self.read_cache_fields()
        body, prompt = self.body, self.prompt
        self.generates = not self.options.get("prewarm")
        self.stored = body.get("store") is not False
        self.items = self._items()
        reasoning, text = body.get("reasoning") or {}, body.get("text") or {}

        self._check_tools()
        prompt.setting("tools", body.get("parallel_tool_calls") is not False)
        for tool in body.get("tools") or ():
            if not tool.get("defer_loading"):
                prompt.add("tools", "tool", fields(tool))
        prompt.add("text_format", "format", fields(text["format"]) if "schema" in text.get("format", ()) else "")
        prompt.setting("reasoning_effort", reasoning.get("effort"))
        prompt.setting("verbosity", text.get("verbosity") or "medium")
        instructions, trailing = body.get("instructions"), self.version >= (6, 2)
        if instructions and not trailing:
            prompt.add("input", "instructions", instructions)
            self.end_message("developer")
        context = reasoning.get("context") or "auto"
        self._read_items(all_reasoning=context == "all_turns" or (context == "auto" and self.has_breakpoints))
        self.blocks = list(prompt.blocks)
        self.diagnostics = self._diagnose()
        if instructions and trailing:
            prompt.add("input", "instructions", instructions)
        self.bill_cache()

    def _items(self) -> list[Json]:
        given = self.body.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        if previous_id := self.body.get("previous_response_id"):
            previous = self.state.answered.get((self.credential, previous_id))
            if previous is None or previous.items is None:
                message = f"Previous response with id '{previous_id}' not found."
                raise Refusal(message, param="previous_response_id", code="previous_response_not_found")
            return previous.items + items
        if not items and self.generates:
            raise Refusal("Missing required parameter: 'input'.", code="missing_required_parameter")
        return items

    def _check_tools(self) -> None:
        def names(tools: list[Json]) -> list[str]:
            return [tool["name"] for tool in tools if tool["type"] in ("function", "custom")]

        offered = unique(names(self.body.get("tools") or []), "Duplicate tool name: '{}'.")
        for item in self.items:
            if item.get("type") == "additional_tools":
                choose(item.get("role"), ("developer",), "additional_tools.role")
                offered.update(names(item["tools"]))
        if isinstance(choice := self.body.get("tool_choice"), dict):
            for name in names(choice["tools"] if choice["type"] == "allowed_tools" else [choice]):
                if name not in offered:
                    raise Refusal(f"Tool choice '{name}' not found in 'tools' parameter.", param="tool_choice")

    def _read_items(self, *, all_reasoning: bool) -> None:
        items, prompt = self.items, self.prompt
        unique((item["id"] for item in items if item.get("id")), "Duplicate item found with id {}.")
        pairing = Pairing(
            repeated="Duplicate function call found with call_id {}.",
            unanswered="No tool output found for function call {}.",
            unasked="No tool call found for function call output with call_id {}.",
        )
        turn_start = max((i for i, item in enumerate(items) if item.get("role") == "user"), default=0)
        for index, item in enumerate(items):
            role = "assistant"
            match item.get("type") or "message":
                case "message":
                    role = choose(item["role"], ("user", "assistant", "system", "developer"), "role")
                    prompt.add("input", (role, item.get("phase")))
                    self._read_content(item["content"], role, f"input[{index}].content")
                case "function_call":
                    pairing.call(item["call_id"])
                    prompt.add("input", ("call", item["call_id"]), item["name"] + item["arguments"])
                case "function_call_output":
                    role = "tool"
                    pairing.result(item["call_id"])
                    prompt.add("input", role, item["call_id"])
                    self._read_content(item["output"], role, f"input[{index}].output")
                case "reasoning":
                    self._check_reasoning(item, items[index + 1] if index + 1 < len(items) else {})
                    if all_reasoning or index > turn_start:
                        summary = "".join(part["text"] for part in item["summary"])
                        prompt.add("input", ("reasoning", item.get("encrypted_content") or item["id"]), summary)
                case kind:
                    role = "tool" if kind.endswith("_output") else item.get("role") or "assistant"
                    prompt.add("input", kind, fields(item, "type", "id", "status"))
            self.end_message(role)
        pairing.settle()

    def _read_content(self, content: str | list[Json], role: str, path: str) -> None:
        for number, part in enumerate(() if isinstance(content, str) else content):
            where = f"{path}[{number}]"
            choose(part["type"], ("output_text", "refusal") if role == "assistant" else INPUT_PARTS, where)
            if role == "assistant":
                known(part, part.keys() - {"prompt_cache_breakpoint"}, where)
            if self.official:
                known(part, part.keys() - {"cache_control"}, where)
        for part in as_blocks(content):
            self.add_part(part)

    def _check_reasoning(self, item: Json, following: Json) -> None:
        name, secret, kind = item.get("id"), item.get("encrypted_content"), following.get("type") or ""
        is_output = following.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")
        # A stored reasoning item is tied by id to the message after it.
        replaced = self.stored and name and "role" in following and not following.get("id")
        if replaced or not is_output:
            message = f"Item '{name}' of type 'reasoning' was provided without its required following item."
            raise Refusal(message, param="input")
        if not secret and not self.stored:
            message = f"Item with id '{name}' not found. Items are not persisted when `store` is set to false."
            raise Refusal(message, 404, param="input")
        if secret and self.state.check_signatures and signed(secret)[:1] != [digest("reasoning")]:
            message = f"The encrypted content for item {name} could not be verified."
            raise Refusal(message, code="invalid_encrypted_content")

    def _diagnose(self) -> Json | None:
        if not (previous_id := self.options.get("comparison_response_id")):
            return None
        previous = self.state.answered.get((self.credential, previous_id))
        if previous is None:
            return {"type": "comparison_response_not_found"}
        reusable = previous.blocks[-1][1].tokens
        departure = self.prompt.departure(previous.blocks, SECTIONS)
        if previous.model != self.exchange.model:
            departure = "model", reusable
        elif previous.cache_key != self.key:
            departure = "prompt_cache_key", reusable
        if departure is None:
            return {"type": "cache_hit"}
        return {
            "type": "cache_miss",
            "reason": f"{departure[0]}_changed",
            "cache_missed_tokens": departure[1],
            "comparison_reusable_tokens": reusable,
        }

    def reply(self) -> Json:
        output, response_id = self._output(), self.new_id("resp_")
        items = self.items + output if self.stored else None
        answered = Answered(self.exchange.model, self.blocks, self.key, items)
        self.state.answered[self.credential, response_id] = answered
        response = {name: self.body.get(name) for name in ECHOED} | {
            "id": response_id,
            "object": "response",
            "created_at": int(self.exchange.time),
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "metadata": self.body.get("metadata") or {},
            "model": self.exchange.model,
            "output": output,
            "parallel_tool_calls": self.body.get("parallel_tool_calls") is not False,
            "store": self.stored,
            "tool_choice": self.body.get("tool_choice") or "auto",
            "tools": self.body.get("tools") or [],
            "usage": self._usage(),
        }
        if self.has_breakpoints:
            response["prompt_cache_options"] = {"mode": self.mode, "ttl": self.ttl}
        if self.diagnostics:
            response["prompt_cache_diagnostics"] = self.diagnostics
        return response

    def _output(self) -> list[Json]:
        output: list[Json] = []
        if (thinking := self.turn.thinking) is not None:
            output.append(
                {
                    "type": "reasoning",
                    "id": self.new_id("rs_"),
                    "summary": [{"type": "summary_text", "text": thinking}] if thinking else [],
                    "encrypted_content": sign("reasoning", thinking),
                }
            )
        if self.turn.text or (self.generates and not self.calls):
            part = {"type": "output_text", "text": self.turn.text, "annotations": [], "logprobs": []}
            message = {
                "type": "message",
                "id": self.new_id("msg_"),
                "status": "completed",
                "role": "assistant",
            }
            phase = {"phase": "commentary" if self.calls else "final_answer"} if self.version >= (5, 4) else {}
            output.append({**message, **phase, "content": [part]})
        for index, call in enumerate(self.calls):
            item = {"type": "function_call", "id": self.new_id("fc_", index), "status": "completed"}
            output.append(item | {"call_id": call.id, "name": call.name, "arguments": call.arguments})
        return output

    def _usage(self) -> Json:
        counts = self.exchange
        usage: Json = {
            "input_tokens": counts.input_tokens,
            "output_tokens": counts.output_tokens,
            "output_tokens_details": {"reasoning_tokens": self.thinking_tokens},
            "total_tokens": counts.input_tokens + counts.output_tokens,
        }
        if self.state.report_cache:
            details: Json = {
                "cached_tokens": counts.cached_tokens,
                "cache_write_tokens": counts.written_tokens,
            }
            if self.has_breakpoints:
                details["cache_write_tokens_details"] = {
                    f"ttl_{name}_tokens": counts.written_by_ttl.get(ttl, 0) for name, ttl in LIFETIMES.items()
                }
            usage["input_tokens_details"] = details
        return usage

    def events(self, reply: Json) -> Iterator[str]:
        start: Json = reply | {"status": "in_progress", "output": [], "usage": None}
        events: list[tuple[str, Json]] = [
            ("created", {"response": start}),
            ("in_progress", {"response": start}),
        ]
        for index, item in enumerate(reply["output"]):
            events += [(kind, data | {"output_index": index}) for kind, data in item_events(item)]
        events.append(("completed", {"response": reply}))
        for number, (kind, data) in enumerate(events):
            yield sse({"type": f"response.{kind}", "sequence_number": number, **data})


def item_events(item: Json) -> Iterator[tuple[str, Json]]:
    at: Json = {"item_id": item["id"]}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": item | {"status": "in_progress", "arguments": ""}}
        for chunk in split(item["arguments"]):
            yield "function_call_arguments.delta", at | {"delta": chunk}
        yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
    else:
        if item["type"] == "message":
            parts, frame, text = item["content"], "content_part", "output_text"
            at["content_index"] = 0
            yield "output_item.added", {"item": item | {"status": "in_progress", "content": []}}
        else:
            parts, frame, text = item["summary"], "reasoning_summary_part", "reasoning_summary_text"
            at["summary_index"] = 0
            yield "output_item.added", {"item": {"type": "reasoning", "id": item["id"], "summary": []}}
        for part in parts:
            scores = {"logprobs": part["logprobs"]} if "logprobs" in part else {}
            yield f"{frame}.added", at | {"part": part | {"text": ""}}
            for chunk in split(part["text"]):
                yield f"{text}.delta", at | scores | {"delta": chunk}
            yield f"{text}.done", at | scores | {"text": part["text"]}
            yield f"{frame}.done", at | {"part": part}
    yield "output_item.done", {"item": item}
