"""Programs whose system prompt changes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from .texts import prose

RULES = prose("Rule", 5000)


class Moment(NamedTuple):
    user: int
    turn: int
    step: int
    """Counted over the whole conversation."""


@dataclass(frozen=True)
class Shape:
    """Each turn is a question, tool steps and an answer. Sizes are in tokens."""

    system: Callable[[Moment], str]
    steps: int = 40
    steps_per_turn: int = 5
    question: int = 12
    result: int = 425
    answer: int = 40
    thinking: int = 0
    window: int | None = None
    """How many earlier turns are kept."""
    users: int = 1
    at_once: int = 1
    """So many of the users take one step each in turn."""
    processes: int = 1
    """They send one request each in turn."""
    key: str | None = None


def clock(minutes: int) -> str:
    return f"The time is {9 + minutes // 60:02}:{minutes % 60:02}."


def inserted(text: str, share: float) -> str:
    """The rules, with this text after a share of their lines."""
    lines = RULES.splitlines()
    lines.insert(round(len(lines) * share), text)
    return "\n".join(lines)


def two_questions(now: Moment) -> str:
    rules = "\n".join(f"Rule {n}: read module {n} before you change it." for n in range(200))
    return f"{clock(5 * now.turn)}\n{rules}"


def clock_each_step(now: Moment, share: float = 0) -> str:
    return inserted(clock(now.step), share)


def clock_each_turn(now: Moment, share: float = 0) -> str:
    return inserted(clock(now.turn), share)


def to_do_list(now: Moment) -> str:
    """One item is ticked off at every fourth step."""
    tasks = prose("Task", 260).splitlines()
    done = now.step // 4
    lines = [f"- [x] {task}" for task in tasks[:done]] + [f"- [ ] {task}" for task in tasks[done:]]
    return inserted("\n".join(["", "To do:", *lines, ""]), 0.5)


def with_memory(memory: str) -> str:
    return inserted(f"\n<memory>\n{memory}\n</memory>\n", 0.5)


def memory_rewritten(now: Moment) -> str:
    return with_memory(prose(f"Fact {now.step // 10}", 3000))


def memory_edited(now: Moment) -> str:
    lines = prose("Fact", 3000).splitlines()
    for edit in range(now.step // 10):
        lines[10 + 23 * edit] = prose(f"Correction {edit}", 20)
    return with_memory("\n".join(lines))


def memory_and_clock(now: Moment) -> str:
    return f"{clock(now.step)}\n{memory_rewritten(now)}"


def own_user(now: Moment) -> str:
    return f"You work for customer {now.user}.\n{clock_each_step(now)}"


def hand_offs(now: Moment) -> str:
    return [RULES, prose("Policy", 5000)][now.turn % 2]


PLACES = {"first": 0, "in the middle": 0.5, "last": 1}
SHAPES = {
    "Manual's example": Shape(two_questions, steps=2, steps_per_turn=1, question=3, answer=1, key="session-42"),
    **{f"Clock {place}, each step": Shape(partial(clock_each_step, share=share)) for place, share in PLACES.items()},
    **{f"Clock {place}, each turn": Shape(partial(clock_each_turn, share=share)) for place, share in PLACES.items()},
    "To-do list": Shape(to_do_list),
    "Memory, rewritten every tenth step": Shape(memory_rewritten, steps=60),
    "Memory, one line edited": Shape(memory_edited, steps=60),
    "Memory and clock": Shape(memory_and_clock, steps=60),
    "Plain chat, no key": Shape(clock_each_turn, steps=30, steps_per_turn=1, answer=70),
    "Sliding window": Shape(clock_each_turn, steps=30, steps_per_turn=1, answer=330, window=5),
    "50 users": Shape(own_user, steps=8, users=50, at_once=5),
    "50 users, all at once": Shape(own_user, steps=8, users=50, at_once=50),
    "Hand-offs": Shape(hand_offs),
    "Two processes, each step": Shape(clock_each_step, processes=2),
    "Two processes, each turn": Shape(clock_each_turn, processes=2),
    "Bound thinking, each step": Shape(clock_each_step, thinking=40),
}
