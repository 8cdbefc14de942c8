"""How each server words a prompt that is too long for its context window."""

from typing import NamedTuple

from .refusal import Refusal

OPENAI_CODE = "context_length_exceeded"


class Overflow(NamedTuple):
    """The sizes in tokens. `output` is what the request asks for, on servers that count it; else 0."""

    prompt: int
    output: int
    window: int

    @property
    def total(self) -> int:
        return self.prompt + self.output


def anthropic(size: Overflow) -> Refusal:
    if size.prompt > size.window:
        return Refusal(f"prompt is too long: {size.prompt} tokens > {size.window} maximum")
    return Refusal(
        f"input length and `max_tokens` exceed context limit: {size.prompt} + {size.output} > {size.window}, "
        "decrease input length or `max_tokens` and try again"
    )


def openai_responses(size: Overflow) -> Refusal:
    message = "Your input exceeds the context window of this model. Please adjust your input and try again."
    return Refusal(message, param="input", code=OPENAI_CODE)


def openai_chat(size: Overflow) -> Refusal:
    message = (
        f"Input tokens exceed the configured limit of {size.window} tokens. Your messages resulted in "
        f"{size.prompt} tokens. Please reduce the length of the messages."
    )
    return Refusal(message, param="messages", code=OPENAI_CODE)


def gemini(size: Overflow) -> Refusal:
    return Refusal(
        f"The input token count ({size.prompt}) exceeds the maximum number of tokens allowed ({size.window})."
    )


def llama_cpp(size: Overflow) -> Refusal:
    message = (
        f"request ({size.prompt} tokens) exceeds the available context size ({size.window} tokens), try increasing it"
    )
    error = {
        "code": 400,
        "message": message,
        "type": "exceed_context_size_error",
        "n_prompt_tokens": size.prompt,
        "n_ctx": size.window,
    }
    return Refusal(message, body={"error": error})


def vllm(size: Overflow) -> Refusal:
    """DeepSeek's wording too."""
    return Refusal(
        f"This model's maximum context length is {size.window} tokens. However, you requested {size.total} tokens "
        f"({size.prompt} in the messages, {size.output} in the completion). Please reduce the length of the "
        "messages or completion."
    )


def openrouter(size: Overflow) -> Refusal:
    message = (
        f"This endpoint's maximum context length is {size.window} tokens. However, you requested about "
        f"{size.total} tokens ({size.prompt} of text input, {size.output} in the output). Please reduce the "
        "length of either one."
    )
    return Refusal(message, body={"error": {"message": message, "code": 400}})


def mistral(size: Overflow) -> Refusal:
    message = (
        f"Prompt contains {size.prompt} tokens and 0 draft tokens, too large for model with {size.window} "
        "maximum context length"
    )
    return Refusal(message, body={"object": "error", "message": message, "type": "invalid_request_error"})


def kimi(size: Overflow) -> Refusal:
    return Refusal(f"Invalid request: Your request exceeded model token limit: {size.window} (requested: {size.total})")


def xai(size: Overflow) -> Refusal:
    return Refusal(
        f"This model's maximum prompt length is {size.window} but the request contains {size.prompt} tokens."
    )


def groq(size: Overflow) -> Refusal:
    return Refusal("Please reduce the length of the messages or completion.", param="messages", code=OPENAI_CODE)


def dashscope(size: Overflow) -> Refusal:
    return Refusal(f"Range of input length should be [1, {size.window}]", code="invalid_parameter_error")
