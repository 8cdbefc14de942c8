"""Reading a recorded agent run."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path
from typing import Any

from warmprefix import Conversation, File, Message, Text, ToolCall, ToolResult, WarmprefixError

from .providers import OFFLINE_MODEL, Offline
from .terminal import InputError

SAMPLE = Path(__file__).with_name("sample_trace.json")
MAX_TRACE_BYTES = 64 * 2**20
_SHAPE = 'Give a list of OpenAI chat messages, or an object with "messages" and optionally "system" and "tools".'


@dataclass(frozen=True)
class TraceStep:
    input: list[Text | File | ToolResult]
    reply: Message


@dataclass(frozen=True)
class Trace:
    name: str
    system: str
    tools: list[Any]
    steps: list[TraceStep]


def read_trace(path: Path) -> Trace:
    try:
        if path.stat().st_size > MAX_TRACE_BYTES:
            raise InputError(f"it is larger than {MAX_TRACE_BYTES // 2**20} MiB. Replay a part of it.")
        return _trace(path.stem, json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"Cannot read the trace {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"The trace {path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise InputError(f"The trace {path} is not valid JSON: {error}. {_SHAPE}") from None
    except RecursionError:
        raise InputError(f"The trace {path} nests too deeply. {_SHAPE}") from None
    except WarmprefixError as error:
        raise InputError(f"Cannot use the trace {path}: {error}") from None


def _trace(name: str, document: Any) -> Trace:
    fields = document if isinstance(document, dict) else {"messages": document}
    messages = fields.get("messages")
    system = fields.get("system") or ""
    tools = fields.get("tools") or []
    if not isinstance(messages, list):
        raise InputError(f'its "messages" is not a list. {_SHAPE}')
    if not isinstance(system, str):
        raise InputError(f'its "system" is not a string. {_SHAPE}')
    if not isinstance(tools, list):
        raise InputError(f'its "tools" is not a list. {_SHAPE}')

    # A conversation that never sends checks the tools and pairs the calls with their results.
    parsed = Conversation(OFFLINE_MODEL, tools=tools, history=map(_with_calls_read, messages), plugins=[Offline()])
    steps = _steps(parsed.messages)
    if not steps:
        raise InputError("it has no assistant message, so there is no request to replay. Record a longer run.")
    texts = [system, *(layer.render for layer in parsed.layers if isinstance(layer.render, str))]
    return Trace(name, "\n\n".join(filter(None, texts)), tools, steps)


def _with_calls_read(item: Any) -> Any:
    """Plain calls and results are read here, so that a replay on one provider does not need OpenAI's package."""
    match item:
        case {"role": "tool", "tool_call_id": str(call_id), "content": str(text)}:
            return Message(role="user", parts=(ToolResult(call_id=call_id, content=(Text(text=text),)),))
        case {"role": "assistant", "content": str() | None as text, "tool_calls": [*calls], **rest} if not rest:
            with suppress(KeyError, TypeError):  # `history=` says what is wrong.
                functions = [(call["id"], call["function"]["name"], call["function"]["arguments"]) for call in calls]
                texts = [Text(text=text)] if text else []
                return Message(role="assistant", parts=(*texts, *starmap(ToolCall.parse, functions)))
    return item


def _steps(messages: Sequence[Message]) -> list[TraceStep]:
    steps: list[TraceStep] = []
    waiting: list[Text | File | ToolResult] = []
    for message in messages:
        if message.role == "assistant":
            if not steps and not waiting:
                waiting = [Text(text="Begin.")]
            steps.append(TraceStep(waiting, message))
            waiting = []
            continue
        for part in message.parts:
            is_blank = isinstance(part, Text) and not part.text.strip()
            if isinstance(part, Text | File | ToolResult) and not is_blank:
                waiting.append(part)
    return steps
