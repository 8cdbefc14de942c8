"""Whether a program's blocks may be cut, on a model that binds its thinking to them.

Thinking that was made behind a cut is refused without it, and another process would not know of the cut.
"""

from dataclasses import dataclass

from .outline import Outline

_TELLING_STEPS = 3
_TELLING_SECONDS = 120


@dataclass
class Thinking:
    is_sent_back: bool = False
    is_in_replies: bool = False
    replies: int = 0

    @property
    def is_unseen(self) -> bool:
        return not (self.is_sent_back or self.is_in_replies)

    def replied(self, *, has_thinking: bool) -> None:
        self.replies += 1
        self.is_in_replies |= has_thinking

    def allows_cuts(self, outline: Outline, program_age: float) -> bool:
        if not outline.may_bind_thinking:
            return True
        if self.is_unseen:
            return self.replies >= (_TELLING_STEPS if outline.has_tools else 1)
        # A tool loop has to send its thinking back. A chat that did would have done so by now.
        return not self.is_sent_back and not outline.has_tools and program_age > _TELLING_SECONDS
