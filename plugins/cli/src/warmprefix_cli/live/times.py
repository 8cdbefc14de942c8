"""Times on the live page, which the browser rewrites in its reader's zone."""

import time


def time_tag(seconds: float | None) -> str:
    if seconds is None:
        return ""
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
    return f'<time datetime="{stamp}">{stamp[11:19]} UTC</time>'
