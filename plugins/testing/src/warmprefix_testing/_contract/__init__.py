"""What every adapter must do, as tests to inherit."""

from .errors import ErrorChecks
from .prefix import PrefixChecks
from .prewarming import PrewarmChecks
from .replies import ReplyChecks
from .sending import SendingChecks

__all__ = ["AdapterContract"]


class AdapterContract(SendingChecks, PrefixChecks, ReplyChecks, ErrorChecks, PrewarmChecks):
    """Subclass it as `Test...` in a pytest module, and set `model`. Turn off the checks of what your API lacks."""
