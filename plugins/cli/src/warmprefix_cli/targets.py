"""Where a replay sends its requests."""

from typing import Any
from urllib.parse import urlsplit

from .terminal import InputError

_KEY = "dummy"  # The user's own key never goes to an address from the command line.


def emulator_client(provider: str) -> Any:
    from warmprefix_testing import Emulator  # Here, so that the other commands start without it.

    return Emulator().client(provider)


def server_client(provider: str, base_url: str) -> Any:
    parts = urlsplit(base_url)
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise InputError(f"{base_url!r} is not a URL. Write it as http://127.0.0.1:8080.")
    url = base_url.rstrip("/")
    if provider == "anthropic":
        import anthropic

        return anthropic.Anthropic(api_key=_KEY, base_url=url.removesuffix("/v1"))
    if provider == "gemini":
        from google import genai

        return genai.Client(api_key=_KEY, vertexai=False, http_options={"base_url": url.removesuffix("/v1beta")})
    if provider == "bedrock":
        import boto3
        from botocore.config import Config

        # Without these, botocore may send the environment's bearer token, or ask the instance for its region.
        config = Config(signature_version="v4", defaults_mode="legacy")
        session = boto3.Session(_KEY, _KEY, region_name="us-east-1")
        return session.client("bedrock-runtime", endpoint_url=url, config=config)
    import openai

    return openai.OpenAI(api_key=_KEY, base_url=url if parts.path.strip("/") else url + "/v1")
