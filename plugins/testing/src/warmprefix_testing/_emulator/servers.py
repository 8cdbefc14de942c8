"""The servers that speak OpenAI's protocols, told apart by the model's name."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

from . import overflow
from .overflow import Overflow
from .refusal import Refusal

OPENAI_ONLY_FIELDS = ("prompt_cache_retention", "prompt_cache_options")
BEDROCK_PREFIX = r"([a-z-]+\.)?openai\."


@dataclass(frozen=True)
class Server:
    """How one server differs from the rest."""

    name: str
    overflow: Callable[[Overflow], Refusal]
    reserves_output: bool = False
    """The output that a request asks for must fit in the window too."""
    stops_when_full: bool = False
    """A reply that fills the window is cut there."""
    hides_forbidden_tools: bool = False
    """`tool_choice: "none"` takes the tools out of the prompt."""
    refuses_user_after_tool: bool = False

    # The rest apply to a strict emulator only.
    unknown_fields: tuple[str, ...] = ()
    unknown_field_message: str = ""
    refuses_developer_role: bool = False
    refuses_empty_assistant: bool = False
    refuses_late_system: bool = False
    refuses_malformed_arguments: bool = False
    nine_character_ids: bool = False
    caches_at_markers: bool = False


UNKNOWN = Server("unknown", overflow.vllm, reserves_output=True)
OPENAI = Server("OpenAI", overflow.openai_chat)
CLAUDE = Server("Anthropic", overflow.anthropic, stops_when_full=True)
OPENROUTER = Server("OpenRouter", overflow.openrouter, reserves_output=True)
ALIBABA_ON_OPENROUTER = replace(OPENROUTER, caches_at_markers=True, refuses_malformed_arguments=True)
LLAMA_CPP = Server("llama.cpp", overflow.llama_cpp, stops_when_full=True, refuses_malformed_arguments=True)
VLLM = Server("vLLM", overflow.vllm, reserves_output=True, refuses_malformed_arguments=True)
QWEN_ON_VLLM = replace(VLLM, refuses_late_system=True)
MISTRAL_ON_VLLM = replace(VLLM, refuses_user_after_tool=True, refuses_empty_assistant=True, nine_character_ids=True)
XAI = Server("xAI", overflow.xai)
KIMI = Server("Kimi", overflow.kimi, reserves_output=True, refuses_empty_assistant=True, refuses_developer_role=True)
DASHSCOPE = Server("DashScope", overflow.dashscope, refuses_malformed_arguments=True, refuses_developer_role=True)
DEEPSEEK = Server(
    "DeepSeek",
    overflow.vllm,
    reserves_output=True,
    hides_forbidden_tools=True,
    refuses_developer_role=True,
)
MISTRAL = Server(
    "Mistral",
    overflow.mistral,
    hides_forbidden_tools=True,
    unknown_fields=(*OPENAI_ONLY_FIELDS, "store", "max_completion_tokens"),
    refuses_developer_role=True,
    refuses_empty_assistant=True,
    nine_character_ids=True,
)
GROQ = Server(
    "Groq",
    overflow.groq,
    hides_forbidden_tools=True,
    unknown_fields=(*OPENAI_ONLY_FIELDS, "prompt_cache_key"),
    unknown_field_message="property '{}' is unsupported",
)
GEMINI = Server(
    "Gemini",
    overflow.gemini,
    unknown_fields=(*OPENAI_ONLY_FIELDS, "prompt_cache_key"),
    unknown_field_message='Invalid JSON payload received. Unknown name "{}": Cannot find field.',
)

# The first match wins. Hosted models are named in lower case, and self-hosted ones as on Hugging Face.
MODEL_NAMES = {
    r"(?i:gguf)|^[^:]*[-.]I?Q\d_": LLAMA_CPP,  # Or named for its quantization, as in Qwen3-8B-Q4_K_M.
    r"[A-Z][a-z]*stral": MISTRAL_ON_VLLM,
    r"Qwen3\.[5-9]": QWEN_ON_VLLM,
    r"/.*[A-Z]": VLLM,
    r"^groq/|-versatile$|-instant$": GROQ,
    r"^qwen/.*(plus|max|flash)": ALIBABA_ON_OPENROUTER,
    r"^(models/)?gemini": GEMINI,
    r"/": OPENROUTER,
    rf"^({BEDROCK_PREFIX})?(gpt-\d|o\d)": OPENAI,
    r"claude": CLAUDE,
    r"^deepseek": DEEPSEEK,
    r"stral": MISTRAL,
    r"^(kimi|moonshot)": KIMI,
    r"^grok": XAI,
    r"^qwen.*(plus|max|flash|turbo)": DASHSCOPE,
}


def find_server(model: str) -> Server:
    for pattern, server in MODEL_NAMES.items():
        if re.search(pattern, model):
            return server
    return UNKNOWN
