"""Cache-stable task briefs, continuity notices and a workspace marker, for warmprefix."""

from ._errors import MarkerError, TaskError
from ._kinds import Assignment, Chat, Comment, QuickCreate, Scheduled, Task, WakeUp
from ._marker import Marker, find_marker, remove_marker, write_marker
from ._prompts import Tasks
from ._run import Run

__all__ = [
    "Assignment",
    "Chat",
    "Comment",
    "Marker",
    "MarkerError",
    "QuickCreate",
    "Run",
    "Scheduled",
    "Task",
    "TaskError",
    "Tasks",
    "WakeUp",
    "find_marker",
    "remove_marker",
    "write_marker",
]
