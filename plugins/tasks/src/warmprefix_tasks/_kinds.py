"""The six kinds of task, and what else differs from run to run."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, GetPydanticSchema, JsonValue, ValidationError

from warmprefix_skills import SkillRef

from ._errors import TaskError

MAX_LINE = 1_000
MAX_TEXT = 1_000_000

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
# No process argument can hold a NUL or a lone surrogate, and a prompt is often passed as one.
_UNFIT_FOR_ARGUMENTS = re.compile(r"[\x00\ud800-\udfff]")


def _one_line(value: str) -> str:
    if not value.strip() or _CONTROL.search(value):
        raise ValueError("give one line of text, without control characters")
    return value


def _prose(value: str) -> str:
    if not value.strip() or len(value) > MAX_TEXT:
        raise ValueError(f"give some text, of at most {MAX_TEXT:,} characters")
    lines = value.removeprefix("\ufeff").splitlines()
    return _UNFIT_FOR_ARGUMENTS.sub("\ufffd", "\n".join(lines))


Line = Annotated[str, Field(max_length=MAX_LINE), AfterValidator(_one_line)]
Prose = Annotated[str, AfterValidator(_prose)]
# A type checker accepts a list for these. They are kept as tuples, so that a task stays immutable.
Lines = Annotated[Sequence[str], GetPydanticSchema(lambda _, handler: handler(tuple[Line, ...]))]
SkillRefs = Annotated[Sequence[SkillRef], GetPydanticSchema(lambda _, handler: handler(tuple[SkillRef, ...]))]


class Checked(BaseModel):
    """An immutable model whose constructor raises TaskError, naming the fields at fault."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    if not TYPE_CHECKING:  # Type checkers keep the signature that they derive from the fields.

        def __init__(self, /, **fields: Any) -> None:
            try:
                super().__init__(**fields)
            except ValidationError as error:
                raise TaskError(f"Fix the {type(self).__name__}: {_describe(error)}.") from None


def _describe(error: ValidationError) -> str:
    problems = []
    for problem in error.errors()[:5]:
        field, *inside = problem["loc"]
        if field == "skills" and inside:  # Which reference, and which of its keys.
            field = ".".join(map(str, problem["loc"]))
        problems.append(f"{field}: {problem['msg']}")
    return "; ".join(problems)


class BaseTask(Checked):
    """What every kind has. After a failed resume, the past is in the first of the three ids that is given."""

    issue: Line | None = None
    channel: Line | None = None
    transcript: Line | None = None
    skills: SkillRefs = Field(default=(), exclude_if=lambda refs: not refs)
    """References, never content. Left out of a dump while empty, so readers that do not know the key accept it."""


class Assignment(BaseTask):
    """An issue was handed to the agent, which is to read it, do the work and post the outcome."""

    kind: Literal["assignment"] = "assignment"
    issue: Line


class Comment(BaseTask):
    """Someone wrote to the agent. `thread` is the parent id that the reply must carry."""

    kind: Literal["comment"] = "comment"
    issue: Line
    thread: Line
    text: Prose


class Chat(BaseTask):
    """A message in a conversation. The agent answers it, and creates no issue."""

    kind: Literal["chat"] = "chat"
    text: Prose


class WakeUp(BaseTask):
    """Something that the agent was waiting for has happened. `trigger` is quoted as data."""

    kind: Literal["wake_up"] = "wake_up"
    issue: Line
    goal: Prose
    trigger: Prose


class Scheduled(BaseTask):
    """A recurring job is due. Its result is for the `recipients` and nobody else."""

    kind: Literal["scheduled"] = "scheduled"
    text: Prose
    output_format: Prose | None = None
    recipients: Lines = ()


class QuickCreate(BaseTask):
    """A sentence to turn into an issue. `workspace` is JSON that helps to place it, such as projects and labels."""

    kind: Literal["quick_create"] = "quick_create"
    text: Prose
    workspace: JsonValue = None


Task = Annotated[Assignment | Comment | Chat | WakeUp | Scheduled | QuickCreate, Field(discriminator="kind")]


class RunContext(Checked):
    """The arguments of `Tasks.run` that go into the prompt."""

    authorised_by: Line | None
    apps: Sequence[Line]
    parent_issue: Line | None
    branch: Line | None
    body_file: Line | None
