"""How each proxy is installed and started."""

import json
import sys
from pathlib import Path

from ..bill.contestants import environment

WARMPREFIX = Path(sys.executable).with_name("warmprefix")


def upstream_options(url: str) -> list[str]:
    """Every route, so that none leads to a provider."""
    return [f"--upstream=anthropic={url}", f"--upstream=openai={url}/v1", f"--upstream=gemini={url}"]


class Contestant:
    program: str
    health: str
    """The path that answers once it is ready."""
    variables: dict[str, str] = {}

    def __init__(self, *flags: str) -> None:
        self.flags = flags
        self.name = " ".join([self.program, *flags])

    def script(self) -> Path:
        """Its command, beside the Python that runs it. It is installed on first use."""
        raise NotImplementedError

    def arguments(self, port: int, upstream: str, home: Path) -> list[str]:
        raise NotImplementedError

    def path(self, path: str) -> str:
        """Where it serves this path of a provider."""
        return path

    def key(self, account: str) -> str:
        return f"dummy-{account}"


class Ours(Contestant):
    program = "warmprefix"
    health = "/healthz"

    def __init__(self, *flags: str) -> None:
        super().__init__(*flags)
        if not flags:
            self.name += ", watching"

    def script(self) -> Path:
        return WARMPREFIX

    def arguments(self, port: int, upstream: str, home: Path) -> list[str]:
        return ["serve", f"--port={port}", *upstream_options(upstream), *self.flags]

    def path(self, path: str) -> str:
        if path.endswith("/messages"):
            return f"/anthropic{path}"
        if path.endswith(":generateContent"):
            return f"/gemini{path}"
        return f"/openai{path.removeprefix('/v1')}"


class Headroom(Contestant):
    """In its default mode, `cache`. Its store of whole replies is off, and so is the compressor that needs a model.

    With `--no-optimize` it compresses nothing, and still adds markers.
    """

    program = "headroom"
    health = "/livez"
    variables = {"HEADROOM_OFFLINE": "1", "HEADROOM_BEACON": "off", "HEADROOM_UPDATE_CHECK": "off"}

    def script(self) -> Path:
        return environment("headroom-proxy", ("headroom-ai[proxy]==0.42.0",)).with_name("headroom")

    def arguments(self, port: int, upstream: str, home: Path) -> list[str]:
        off = ["--no-telemetry", "--no-subscription-tracking", "--no-rate-limit", "--no-cache", "--disable-kompress"]
        upstreams = [f"--{api}-api-url={upstream}" for api in ("anthropic", "openai", "gemini")]
        return ["proxy", "--host=127.0.0.1", f"--port={port}", *off, *upstreams, *self.flags]


class Litellm(Contestant):
    """With its automatic markers for Claude, and breakpoints at the same places for GPT."""

    program = "litellm"
    health = "/health/liveliness"
    master_key = "sk-dummy-local-0123456789abcdef"

    def script(self) -> Path:
        return environment("litellm-proxy", ("litellm[proxy]==1.108.22",)).with_name("litellm")

    def arguments(self, port: int, upstream: str, home: Path) -> list[str]:
        marked = [{"location": "message", "role": "system"}, {"location": "message", "index": -1}]
        # Only OpenAI's own host gets breakpoints without these options.
        breakpoints = {"cache_control_injection_points": marked, "prompt_cache_options": {"mode": "implicit"}}
        families = {
            "claude-*": {"model": "anthropic/claude-*", "api_base": upstream},
            "gpt-*": {"model": "openai/gpt-*", "api_base": f"{upstream}/v1", **breakpoints},
            "gemini-*": {"model": "gemini/gemini-*", "api_base": f"{upstream}/v1beta"},
        }
        models = [
            {"model_name": name, "litellm_params": {"api_key": "dummy", **each}} for name, each in families.items()
        ]
        config = {
            "model_list": models,
            "litellm_settings": {"enable_anthropic_prompt_caching": True},
            "general_settings": {"master_key": self.master_key},
        }
        file = home / "litellm.yaml"
        file.write_text(json.dumps(config))
        return [f"--config={file}", "--host=127.0.0.1", f"--port={port}"]

    def key(self, account: str) -> str:
        return self.master_key


WATCHING, OPTIMIZING, PINNING = Ours(), Ours("--optimize"), Ours("--pin-system")
OURS = [WATCHING, OPTIMIZING, PINNING]
PEERS = [Headroom(), Headroom("--no-optimize"), Litellm()]
