"""Others' programs go online by themselves, so they run only where there is nothing but loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

from ..programs.traffic import BrokenRun

UNSHARE = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
NO_NAMESPACE = (
    "Others' programs start only in a network namespace with loopback alone, and `unshare` and `ip` made none. "
    "Allow user namespaces, or use a container with no network. --no-peers needs neither."
)
OFFLINE = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
}


def is_isolated() -> bool:
    try:
        links = subprocess.run(["ip", "-json", "link", "show", "up"], capture_output=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return False
    # Some versions list a link that is down as an empty object.
    return [link["ifname"] for link in json.loads(links.stdout) if link] == ["lo"]


def require_isolation() -> None:
    if not is_isolated():
        raise BrokenRun(NO_NAMESPACE)


def isolate() -> None:
    """Unless this process is isolated, it starts again in a new namespace. Install everything first."""
    if is_isolated():
        return
    try:
        subprocess.run([*UNSHARE, "true"], check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        raise BrokenRun(NO_NAMESPACE) from None
    os.execvp(UNSHARE[0], [*UNSHARE, sys.executable, *sys.argv])


def bare_environment(home: Path) -> dict[str, str]:
    """Not this process's environment, which may hold credentials, proxies and tracing settings."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), **OFFLINE}
