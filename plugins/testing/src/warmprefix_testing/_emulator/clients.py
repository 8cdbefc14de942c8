"""The official SDKs' clients, on the emulator's transport. Each SDK is imported only when it is asked for."""

from typing import Any

import httpx2

from .converse_client import bedrock_client

BASE_URLS = {
    "anthropic": "https://api.anthropic.com",
    "openai": "https://api.openai.com/v1",
    "openai-chat": "https://api.openai.com/v1",
    "gemini": "https://generativelanguage.googleapis.com/",
}


def sdk_client(transport: httpx2.MockTransport, provider: str, asynchronous: bool, given: dict[str, Any]) -> Any:
    name = provider.partition(":")[0]
    if name == "bedrock":
        return bedrock_client(transport, **given)  # boto3 has no async client.
    if name not in BASE_URLS:
        raise ValueError(f"The emulator has no provider {name!r}. Use one of: {', '.join(BASE_URLS)}, bedrock.")
    options = {"base_url": BASE_URLS[name], **given}
    if name == "gemini":
        return gemini_client(transport, options)

    http_class = httpx2.AsyncClient if asynchronous else httpx2.Client
    options = {"max_retries": 0, "http_client": http_class(transport=transport), **options}
    if name == "anthropic":
        import anthropic

        return anthropic.AsyncAnthropic(**options) if asynchronous else anthropic.Anthropic(**options)

    import openai

    return openai.AsyncOpenAI(**options) if asynchronous else openai.OpenAI(**options)


def gemini_client(transport: httpx2.MockTransport, options: dict[str, Any]) -> Any:
    from google import genai

    http: dict[str, Any] = {name: options.pop(name) for name in ("base_url", "api_version") if name in options}
    for name, value in dict(options.pop("http_options", {})).items():
        if value is not None:
            http[name] = value
    http["httpx_client"] = httpx2.Client(transport=transport)
    http["httpx_async_client"] = httpx2.AsyncClient(transport=transport)
    if "enterprise" not in options:
        options.setdefault("vertexai", False)  # Whatever the environment says.
    return genai.Client(http_options=genai.types.HttpOptions(**http), **options)
