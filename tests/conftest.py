import os
import signal

import pytest

from warmprefix.toolkit import reset_memory
from warmprefix_gemini import close_caches

# A process that runs in the background may have been started with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def isolated_process(monkeypatch):
    """No test sees real credentials, or what an earlier test taught the process."""
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "GOOGLE_", "GEMINI_", "AWS_")):
            monkeypatch.delenv(name)
    yield
    close_caches()
    reset_memory()
