"""The six kinds of task, and what else differs from run to run."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, ValidationError

from .errors import TaskError

MAX_LINE = 1_000
MAX_TEXT = 1_000_000

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def _one_line(value: str) -> str:
    if not value.strip() or _CONTROL.search(value):
        raise ValueError("give one line of text, without control characters")
    return value


def _prose(value: str) -> str:
    if not value.strip() or len(value) > MAX_TEXT:
        raise ValueError(f"give some text, of at most {MAX_TEXT:,} characters")
    # No process argument can hold a NUL or a lone surrogate, and a prompt is often passed as one.
    return re.sub(r"[\x00\ud800-\udfff]", "\ufffd", "\n".join(value.removeprefix("\ufeff").splitlines()))


Line = Annotated[str, Field(max_length=MAX_LINE), AfterValidator(_one_line)]
Prose = Annotated[str, AfterValidator(_prose)]


class Checked(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, coerce_numbers_to_str=True)

    if not TYPE_CHECKING:  # Type checkers keep the signature that they derive from the fields.

        def __init__(self, /, **fields: Any) -> None:
            try:
                super().__init__(**fields)
            except ValidationError as error:
                found = (f"{item['loc'][0]}: {item['msg']}" for item in error.errors()[:5])
                raise TaskError(f"Mend the {type(self).__name__}: {'; '.join(found)}.") from None


class BaseTask(Checked):
    """After a failed resume, the past is in the first of these that the task has."""

    issue: Line | None = None
    channel: Line | None = None
    transcript: Line | None = None


class Assignment(BaseTask):
    """An issue was handed to the agent."""

    kind: Literal["assignment"] = "assignment"
    issue: Line


class Comment(BaseTask):
    """Someone wrote to the agent. `thread` is the parent id that the reply must carry."""

    kind: Literal["comment"] = "comment"
    issue: Line
    thread: Line
    text: Prose


class Chat(BaseTask):
    """A message in a conversation."""

    kind: Literal["chat"] = "chat"
    text: Prose


class WakeUp(BaseTask):
    """Something that the agent was waiting for has happened."""

    kind: Literal["wake_up"] = "wake_up"
    issue: Line
    goal: Prose
    trigger: Prose


class Scheduled(BaseTask):
    """A recurring job is due."""

    kind: Literal["scheduled"] = "scheduled"
    text: Prose
    output_format: Prose | None = None
    recipients: tuple[Line, ...] = ()


class QuickCreate(BaseTask):
    """A sentence to turn into an issue. `workspace` is JSON that helps to place it, such as projects and labels."""

    kind: Literal["quick_create"] = "quick_create"
    text: Prose
    workspace: JsonValue = None


Task = Annotated[Assignment | Comment | Chat | WakeUp | Scheduled | QuickCreate, Field(discriminator="kind")]


class RunContext(Checked):
    authorised_by: Line | None
    apps: Sequence[Line]
    parent_issue: Line | None
    branch: Line | None
    body_file: Line
