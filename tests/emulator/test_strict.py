"""What only a strict emulator refuses, what every emulator accepts, and the servers' dialects."""

import base64
import json

import httpx2
import pytest

from warmprefix_testing import Emulator, Turn

USER = {"role": "user", "content": "Go."}
SAID = {"role": "assistant", "content": "Half"}
JPEG = base64.b64encode(b"\xff\xd8\xff\xe0" + bytes(20)).decode()
OBJECT = {"type": "object", "properties": {}}
EITHER = OBJECT | {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
USE = {"type": "tool_use", "id": "a", "name": "grep", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "found"}
TOOL_SEARCH = {"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}
DEFERRED = {"name": "grep", "input_schema": OBJECT, "defer_loading": True}
BUDGET = {"type": "enabled", "budget_tokens": 2000}


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


TREE = closed(root={"$ref": "#/$defs/Node"}) | {"$defs": {"Node": closed(next={"$ref": "#/$defs/Node"})}}
OPTIONAL = closed(a={"type": "string"}) | {"required": []}


def claude(*messages, **body):
    return "/v1/messages", {"model": "claude-opus-5-5", "max_tokens": 4000, "messages": [USER, *messages], **body}


def turn(role, *blocks):
    return {"role": role, "content": list(blocks)}


def text(words):
    return {"type": "text", "text": words}


def image(media_type, data=JPEG):
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}


def claude_step(use=USE, result=RESULT):
    return turn("assistant", use), turn("user", result)


def claude_tool(name="grep", schema=OBJECT, **more):
    return claude(tools=[{"name": name, "input_schema": schema, **more}])


def claude_output(schema):
    return claude(output_config={"format": {"type": "json_schema", "schema": schema}})


def chat(model, *messages, **body):
    return "/v1/chat/completions", {"model": model, "messages": [USER, *messages], **body}


def chat_step(call_id="abcdefghi", name="grep", arguments="{}", content="found", **more):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [call], **more}, {
        "role": "tool",
        "tool_call_id": call_id,
        "content": content,
    }


def chat_tools(name="grep", schema=OBJECT, **more):
    return [{"type": "function", "function": {"name": name, "parameters": schema, **more}}]


def chat_output(schema):
    return {"type": "json_schema", "json_schema": {"name": "report", "strict": True, "schema": schema}}


def responses(*items, **body):
    return "/v1/responses", {"model": "gpt-5.6-sol", "input": [USER, *items], **body}


def responses_step(call_id="a", name="grep", **more):
    call = {"type": "function_call", "call_id": call_id, "name": name, "arguments": "{}", **more}
    return call, {"type": "function_call_output", "call_id": call_id, "output": "found"}


def responses_output(schema):
    return responses(text={"format": {"type": "json_schema", "name": "report", "strict": True, "schema": schema}})


def content(role, *parts):
    return {"role": role, "parts": list(parts)}


ASK = content("user", {"text": "Go."})
CALL = {"functionCall": {"name": "grep", "args": {}}, "thoughtSignature": "skip_thought_signature_validator"}
ANSWER = {"functionResponse": {"name": "grep", "response": {}}}
PICTURE = {"inlineData": {"mimeType": "image/jpeg", "data": JPEG}}
ANSWER_WITH_PICTURE = {"functionResponse": ANSWER["functionResponse"] | {"parts": [PICTURE]}}
VERTEX = "/v1/projects/p/locations/global"


def gemini(*later, model="gemini-3.8-flash", root="/v1beta", **body):
    return f"{root}/models/{model}:generateContent", {"contents": [ASK, *later], **body}


def gemini_tools(name="grep", **schema):
    return [{"functionDeclarations": [{"name": name, **schema}]}]


def gemini_output(schema):
    return {"responseMimeType": "application/json", "responseJsonSchema": schema}


def on_cloud(path, request):
    return path, request[1]


def strict_tools(count, model="claude-opus-5-5"):
    return claude(
        model=model, tools=[{"name": f"t{n}", "input_schema": closed(), "strict": True} for n in range(count)]
    )


def under(model, request):
    path, body = request
    return path, body | {"model": model}


def effort(model, level):
    return claude(model=model, output_config={"effort": level})


def matching(pattern):
    return closed(path={"type": "string", "pattern": pattern})


BEDROCK = "/model/us.anthropic.claude-opus-5-6/invoke"
CLAUDE_ON_VERTEX = f"{VERTEX}/publishers/anthropic/models/claude-opus-5-6:rawPredict"
LINKED = {"type": "image", "source": {"type": "url", "url": "https://a.test/a.png"}}
PAGE = base64.b64encode(b"<html><body>403 Forbidden: access denied</body></html>").decode()
PAGE_URL = f"data:image/png;base64,{PAGE}"
PHOTO = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{JPEG}"}}
SOUND = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
CLIP = {"filename": "a.mp4", "file_data": "data:video/mp4;base64,AAAA"}
PDF = {"filename": "a.pdf", "file_data": "data:application/pdf;base64,AAAA"}
PAIR = {"type": "array", "items": [{"type": "number"}, {"type": "number"}]}
NULLABLE = closed(owner={"type": "string", "nullable": True})
UNIONS = closed(**{f"p{n}": {"type": ["string", "null"]} for n in range(17)})
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}


def post(emulator, request, **headers):
    path, body = request
    client = httpx2.Client(transport=emulator.transport, headers={"anthropic-version": "2026-10-21", **headers})
    return client.post(f"http://emulator.invalid{path}", json=body)


REFUSED = [
    ("temperature: Extra inputs", claude(temperature=0.2)),
    ("response_format: Extra inputs", claude(response_format={})),
    ("assistant message prefill", claude(SAID)),
    ("trailing whitespace", claude(turn("assistant", text("Half ")), model="claude-haiku-4-5")),
    ("must be greater than `thinking.budget_tokens`", claude(thinking=BUDGET, max_tokens=2000)),
    ("greater than or equal to 1024", claude(thinking=BUDGET | {"budget_tokens": 1023})),
    ("forces tool use", claude(thinking=BUDGET, tool_choice={"type": "any"})),
    ("final block", claude(turn("assistant", {"type": "thinking", "thinking": "", "signature": "x"}), USER)),
    ("without a corresponding `web_search_tool_result`", claude(turn("assistant", SEARCH), USER)),
    ("without a corresponding", claude(turn("assistant", SEARCH, USE), turn("user", RESULT, text("A note.")))),
    ("corresponding `server_tool_use`", claude(turn("assistant", FOUND), USER)),
    ("container_id", claude(turn("assistant", SEARCH | {"name": "code_execution"}, USE), turn("user", RESULT))),
    ("name: String should match", claude_tool("pantry.list")),
    ("name: String should match", claude_tool("a" * 129)),
    ("type: Field required", claude_tool(schema={"properties": {}})),
    ("Input should be 'object'", claude_tool(schema={"type": "string"})),
    ("expected shape", claude_tool(schema=True)),
    ("at the top level", claude_tool(schema=EITHER)),
    ("Property keys", claude_tool(schema=closed(**{"ids[]": {}}))),
    ("at least 1 character", claude(*claude_step(USE | {"name": ""}))),
    ("at most 200", claude(*claude_step(USE | {"name": "a" * 201}))),
    ("must be type `text`", claude(*claude_step(result=RESULT | {"is_error": True, "content": [image("image/jpeg")]}))),
    ("cannot be empty", claude(*claude_step(result=RESULT | {"is_error": True, "content": ""}))),
    ("appears to be a image/jpeg", claude(turn("user", image("image/png")))),
    ("Input should be one of", claude(turn("user", image("image/bmp")))),
    ("'application/pdf'", claude(turn("user", image("text/csv") | {"type": "document"}))),
    ("explicitly set to false", claude_output(closed(inner=OBJECT))),
    ("explicitly set to false", claude_tool(strict=True)),
    ("'minimum' is not supported", claude_output(closed(n={"type": "integer", "minimum": 0}))),
    ("'minItems'", claude_output(closed(n={"type": "array", "items": {}, "minItems": 2}))),
    ("Self-referencing", claude_output(TREE)),
    ("optional parameters (25", claude_output(closed(**{f"p{n}": {} for n in range(25)}) | {"required": []})),
    ("union types (17", claude_output(UNIONS)),
    ("strict tools (21", strict_tools(21)),
    ("strict tools (21", on_cloud(BEDROCK, strict_tools(21))),
    ("strict tools (257", strict_tools(257, "claude-sonnet-5-6")),
    ("union types (17", on_cloud(CLAUDE_ON_VERTEX, claude_output(UNIONS))),
    ("draft 2020-12", claude_tool(schema=closed(path={"type": "array", "items": PAIR}))),
    ("draft 2020-12", claude_tool(schema=closed(n={"not": {"maximum": 9, "exclusiveMaximum": False}}))),
    ("draft 2020-12", claude_tool(schema=closed(n={"type": "string", "required": True}))),
    ("draft 2020-12", claude_tool(schema=closed(n={"type": "STRING"}))),
    ("draft 2020-12", claude_output(closed(point=PAIR))),
    ("draft 2020-12", chat("anthropic/claude-sonnet-4.6", tools=chat_tools(schema=closed(point=PAIR)))),
    ("unknown keyword 'nullable'", under("claude-opus-5-6", claude_tool(schema=NULLABLE, strict=True))),
    ("unknown keyword 'x-order'", under("claude-sonnet-5-6", claude_output(closed() | {"x-order": 1}))),
    ("not supported for this model", claude(tool_choice={"type": "any"})),
    ("not supported for this model", claude(model="claude-mythos-5-1", tool_choice={"type": "any"})),
    ("not supported for this model", chat("anthropic/claude-sonnet-5.6", tools=chat_tools(), tool_choice="required")),
    ("Supported levels: high, low, max, medium.", effort("claude-sonnet-4-6", "xhigh")),
    ("Supported levels: high, low, medium.", effort("claude-opus-4-5", "max")),
    ("does not support the effort parameter", effort("claude-haiku-4-5", "low")),
    ("URL sources", on_cloud(BEDROCK, claude(*claude_step(result=RESULT | {"content": [LINKED]})))),
    ("URL sources", on_cloud(CLAUDE_ON_VERTEX, claude(turn("user", LINKED | {"type": "document"})))),
    ("Could not process image", claude(turn("user", image("image/png", PAGE)))),
    ("'stop' is not supported", chat("o3", stop=["END"])),
    ("'stop' is not supported", chat("global.openai.gpt-6-luna", stop="END")),
    ("'temperature' is not supported", responses(model="gpt-5-nano", temperature=0)),
    ("'temperature': decimal above maximum value", responses(model="gpt-4.1", temperature=2.5)),
    ("'top_p': decimal below minimum value", chat("gpt-4.1", top_p=-0.1)),
    ("Invalid type for 'temperature'", chat("gpt-4.1", temperature="low")),
    ("are: 'low', 'medium', and 'high'.", chat("o3", reasoning_effort="minimal")),
    ("'minimal' is not supported", responses(reasoning={"effort": "minimal"})),
    ("'none' is not supported", responses(model="gpt-6.2-sol", reasoning={"effort": "none"})),
    ("'reasoning.effort' is not supported", responses(model="gpt-4.1", reasoning={"effort": "low"})),
    ("array too long", chat("gpt-4.1", tools=[chat_tools(f"t{n}")[0] for n in range(129)])),
    ("either text or image_url", chat("gpt-4.1", turn("user", SOUND))),
    ("Invalid value", chat("gpt-4.1", turn("user", {"type": "video_url"}))),
    ("unsupported image", chat("gpt-4.1", turn("user", PHOTO | {"image_url": {"url": PAGE_URL}}))),
    ("unsupported image", responses(turn("user", {"type": "input_image", "image_url": PAGE_URL}))),
    ("unsupported MIME type 'video/mp4'", chat("gpt-4.1", turn("user", {"type": "file", "file": CLIP}))),
    ("'input[1].content[0].file_data'", responses(turn("user", {"type": "input_file", **CLIP}))),
    ("with a pdf", responses(turn("user", {"type": "input_file", "file_url": "https://a.test/a.WAV?v=1"}))),
    ("Found at $.properties.path.pattern", responses_output(matching("^(?!/).+"))),
    ("lookaround", chat("gpt-4.1", tools=chat_tools(schema=matching("(?<=a)b"), strict=True))),
    ("Logprobs are not enabled", chat("mistral-large-latest", logprobs=True)),
    ("messages[1]: unknown variant `image_url`", chat("deepseek-v4-pro", turn("user", PHOTO))),
    ("unknown variant `file`", chat("deepseek-v4-flash-vision-exp", turn("user", {"type": "file", "file": PDF}))),
    ("between 0 and 2, got 3", chat("meta-llama/Llama-3.3-70B", temperature=3)),
    ("type must be number", chat("gemma-3-4b-Q8_0", top_p="0.5")),
    ("should be a valid number", chat("grok-4", temperature="low")),
    ("missing a thought_signature", chat("gemini-3.8-flash", *chat_step())),
    ("missing a thought_signature", chat("models/gemini-4-argon", *chat_step())),
    ("must be in the range", gemini(generationConfig={"temperature": 2.5})),
    ("process input image", gemini(content("user", {"inlineData": {"mimeType": "image/png", "data": PAGE}}))),
    ("max_completion_tokens' instead", chat("gpt-5.6-sol", max_tokens=16)),
    ("max_completion_tokens' instead", chat("o4-mini", max_tokens=16)),
    ("only allowed when 'tools'", chat("gpt-4.1", tool_choice="none")),
    ("does not match pattern", chat("gpt-4.1", tools=chat_tools("pantry.list"))),
    ("maximum length 64", chat("gpt-4.1", tools=chat_tools("a" * 65))),
    ("missing properties", chat("gpt-4.1", tools=chat_tools(schema={"type": "object"}))),
    ("missing items", chat("gpt-4.1", tools=chat_tools(schema=closed(a={"type": "array"})))),
    ("at the top level", chat("gpt-4.1", tools=chat_tools(schema=EITHER))),
    ("Missing 'a'", chat("gpt-4.1", tools=chat_tools(schema=OPTIONAL, strict=True))),
    ("to be false", chat("gpt-4.1", response_format=chat_output(OBJECT))),
    ("maximum length 40", chat("gpt-4.1", *chat_step("a" * 41))),
    ("does not match pattern", chat("gpt-4.1", *chat_step(name="functions.grep"))),
    ("only allowed for messages with role 'user'", chat("gpt-4.1", *chat_step(content=[{"type": "image_url"}]))),
    (
        "unsupported image",
        chat("gpt-4.1", turn("user", {"type": "image_url", "image_url": {"url": "data:image/bmp;"}})),
    ),
    ("empty string", chat("glm-5.2", *chat_step(name=""))),
    ("with a length of 9", chat("mistral-large-latest", *chat_step("toolu_1"))),
    ("with a length of 9", chat("mistralai/Devstral-Small", *chat_step("toolu_1"))),
    ("either content or tool_calls", chat("devstral-medium", SAID | {"content": ""}, USER)),
    ("either content or tool_calls", chat("kimi-k2.5", SAID | {"content": ""}, USER)),
    ("Expected last role", chat("mistral-large-latest", SAID)),
    ('"loc": ["body", "store"]', chat("mistral-large-latest", store=False)),
    ("extra_forbidden", chat("mistral-large-latest", *chat_step(reasoning_content="Hmm."))),
    ("reasoning_content is missing", chat("kimi-k2-thinking", *chat_step())),
    ("reasoning_content is missing", chat("kimi-k2.5", *chat_step(reasoning_content=""))),
    ("must be passed back", chat("deepseek-v4-flash", *chat_step(), tools=chat_tools())),
    ("does not match pattern", chat("deepseek-v4-flash", tools=chat_tools("pantry.list"))),
    ("type is unavailable", chat("deepseek-v4-flash", response_format=chat_output(closed()))),
    ("developer is not one of", chat("deepseek-v4-flash", USER | {"role": "developer"})),
    ("must be in JSON format", chat("qwen3-coder-plus", *chat_step(arguments='{"a": '))),
    ("must be in JSON format", chat("model.gguf", *chat_step(arguments=""))),
    ("must be at the beginning", chat("Qwen/Qwen3.5-9B", USER | {"role": "system"})),
    ("'prompt_cache_key' is unsupported", chat("llama-3.3-70b-versatile", prompt_cache_key="k")),
    ("Unknown name", chat("gemini-3.8-flash", prompt_cache_key="k")),
    ("prefill", chat("anthropic/claude-sonnet-4.6", SAID)),
    ("does not match pattern", chat("anthropic/claude-sonnet-4.6", tools=chat_tools("pantry.list"))),
    ("below minimum value", responses(max_output_tokens=15)),
    ("does not match pattern", responses(tools=[{"type": "function", "name": "pantry.list"}])),
    ("at the top level", responses(tools=[{"type": "function", "name": "grep", "parameters": EITHER}])),
    ("name': empty string", responses(*responses_step(name=""))),
    ("call_id': empty string", responses(*responses_step(""))),
    ("maximum length 64", responses(*responses_step("a" * 65))),
    ("begins with 'fc'", responses(*responses_step(id="toolu_1"))),
    ("at the top level", responses_output({"type": "array", "items": {}})),
    ("Missing 'a'", responses_output(OPTIONAL)),
    ("'oneOf' is not permitted", responses_output(closed(a={"oneOf": [closed()]}))),
    ("ending with a model turn", gemini(content("model", {"text": "Half"}))),
    ("ending with a model turn", gemini(content("model", CALL), content("user", ANSWER, {"text": "Hi"}), root=VERTEX)),
    ("after a user turn", gemini(contents=[content("model", CALL), content("user", ANSWER)])),
    ("Invalid function name", gemini(tools=gemini_tools("1st"))),
    ("type OBJECT", gemini(tools=gemini_tools(parametersJsonSchema={"type": "string"}))),
    ("Unknown name", gemini(tools=gemini_tools(parameters=TREE))),
    ("cannot be empty", gemini(content("model", CALL | {"functionCall": {"name": ""}}), content("user", ANSWER))),
    ("Multimodal", gemini(content("model", CALL), content("user", ANSWER_WITH_PICTURE), model="gemini-2.5-pro")),
    (
        "number of",
        gemini(content("model", CALL, CALL), content("user", ANSWER, PICTURE, ANSWER), model="gemini-2.5-pro"),
    ),
    ("Unsupported MIME", gemini(content("user", {"inlineData": {"mimeType": "application/zip", "data": ""}}))),
    ("'text/plain'", gemini(generationConfig={"responseJsonSchema": OBJECT})),
    ("cyclic", gemini(generationConfig=gemini_output(TREE))),
    ("Function calling", gemini(model="gemini-2.5-pro", tools=gemini_tools(), generationConfig=gemini_output(OBJECT))),
]
MISTRAL_THINKING = {"type": "thinking", "thinking": [text("Hmm.")]}
OPEN_REASONING = {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hmm."}]}
ACCEPTED = [
    claude(turn("user", image("image/png")), model="claude-3-5-haiku-20241022"),
    claude(turn("user", LINKED)),
    claude(*claude_step(), *claude_step(), tools=[TOOL_SEARCH, DEFERRED]),
    claude(model="claude-haiku-5-5", tool_choice={"type": "any"}),
    claude(model="claude-fable-5", tool_choice={"type": "any"}),
    claude_tool(schema=NULLABLE, strict=True),
    claude_tool(schema=closed(items={"type": "array", "prefixItems": [{}], "default": {"items": []}}, required=True)),
    under("claude-opus-5-6", claude_tool(schema=NULLABLE)),
    under("claude-opus-5-6", claude_output(closed(nullable={"type": "boolean", "title": "N", "default": False}))),
    under("claude-opus-5-6", claude_output(UNIONS)),
    strict_tools(256, "claude-opus-5-6"),
    effort("claude-opus-4-6", "max"),
    effort("claude-opus-4-7", "xhigh"),
    chat("gpt-4.1", turn("user", PHOTO, {"type": "file", "file": PDF}), stop=["END"], temperature=2, top_p=0),
    chat("gpt-5-mini", reasoning_effort="minimal", temperature=1),
    chat("gpt-4o-audio-preview", turn("user", SOUND)),
    chat("gpt-4.1", tools=chat_tools(schema=matching("^(?!/).+"))),
    chat("deepseek-v4-flash-vision-exp", turn("user", PHOTO)),
    chat("mistral-large-latest", logprobs=False),
    chat("model.gguf", temperature=5),
    chat("gemini-3.8-flash", *chat_step(), SAID, USER),
    chat("gemini-2.5-pro", *chat_step()),
    chat("google/gemini-3.8-flash", *chat_step()),
    responses_output(matching(r"^(?:a|\(?=)[(?!]$")),
    responses(reasoning={"effort": "max"}),
    responses(turn("user", {"type": "input_file", "file_url": "https://a.test/report?as=.mp3"})),
    responses(THOUGHT, THOUGHT, SAID, USER, model="grok-4"),
    responses({"type": "tool_search_call", "call_id": "a", "arguments": {}}, responses_step()[1]),
    responses(responses_step()[1], conversation="conv_1"),
    gemini(contents=[content("user", {"text": ""})]),
    gemini(content("model", CALL), content("model", CALL), content("user", ANSWER, ANSWER)),
    claude(SAID, model="claude-haiku-4-5"),
    claude(turn("assistant", text("a"), text(" "), text("b")), USER),
    claude(turn("assistant", SEARCH)),
    claude(turn("assistant", SEARCH, USE), turn("user", RESULT), turn("assistant", FOUND, text("Done.")), USER),
    claude(turn("assistant", SEARCH | {"name": "code_execution"}, USE), turn("user", RESULT), container="c"),
    claude(*claude_step(USE | {"name": "no such.tool"})),
    claude(turn("user", image("image/jpeg")), thinking=BUDGET),
    claude(tools=[{"type": "web_search_20250305", "name": "web_search"}]),
    claude(SAID, model="model.gguf", temperature=0),
    claude_tool(schema=closed(a=EITHER)),
    claude_output(closed(minimum={"$ref": "#/$defs/A"}, b={"$ref": "#/$defs/A"}) | {"$defs": {"A": OPTIONAL}}),
    chat("gpt-4.1", max_tokens=16, tools=chat_tools(schema={})),
    chat("gpt-4.1", tools=chat_tools(schema={"type": "object", "$ref": "#/$defs/A", "$defs": {"A": OBJECT}})),
    chat("gpt-4.1", *chat_step(arguments='{"a": '), SAID | {"content": ""}, USER),
    chat("gpt-4.1", {"role": "assistant", "content": None, "refusal": "No."}, USER),
    chat("gpt-5.2", *chat_step("a" * 64), response_format=chat_output(TREE)),
    chat("openai/gpt-5.6-sol", max_tokens=16),
    chat("mistral-small-latest", turn("assistant", MISTRAL_THINKING, text("Yes.")), USER),
    chat("mistral-small-latest", *chat_step(), USER, prompt_cache_key="k"),
    chat("mistral-small-latest", tools=[{"function": {"name": "grep", "parameters": {}}}]),
    chat("mistral-small-latest", SAID | {"tool_calls": []}, USER),
    chat("a/b", tools=[{"type": "openrouter:web_search"}]),
    chat("local-model", *chat_step("call_0"), *chat_step("call_0")),
    chat("kimi-k2.5", *chat_step(reasoning_content=" ")),
    chat("kimi-k2.5", *chat_step(), thinking={"type": "disabled"}),
    chat("deepseek-v4-flash", *chat_step(reasoning_content=""), tools=chat_tools()),
    responses(*responses_step(id="fc_1"), max_output_tokens=16),
    responses(OPEN_REASONING, SAID, USER, model="openai/gpt-oss-20b", store=False),
    responses_output(TREE),
    gemini(content("model", {"text": "Half"}), model="gemini-3.1-pro-preview"),
    gemini(content("model", CALL), content("user", ANSWER, {"text": "Hi"})),
    gemini(content("model", CALL), content("user", ANSWER_WITH_PICTURE), ASK, root=VERTEX),
    gemini(tools=gemini_tools("pantry.list", parametersJsonSchema=EITHER), generationConfig=gemini_output(OBJECT)),
    gemini(generationConfig=gemini_output(closed(next={"$ref": "#"}) | {"required": []})),
]


@pytest.mark.parametrize(("wording", "sent"), REFUSED, ids=[wording for wording, _ in REFUSED])
def test_only_a_strict_emulator_refuses(wording, sent):
    strict = Emulator(check_signatures=False)
    response = post(strict, sent)
    assert response.status_code in (400, 422)
    assert wording in response.text
    assert strict.refusals == strict.exchanges
    assert post(Emulator(strict=False, check_signatures=False), sent).status_code == 200


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("sent", ACCEPTED)
def test_every_emulator_accepts(sent, strict):
    response = post(Emulator(strict=strict), sent)
    assert response.status_code == 200, response.text


def test_sampling_is_refused_by_api_version():
    assert post(Emulator(), claude(temperature=0), **{"anthropic-version": "2023-06-01"}).status_code == 200


def test_sampling_has_a_range_under_the_older_api_version():
    response = post(Emulator(), claude(temperature=1.5), **{"anthropic-version": "2023-06-01"})
    assert response.json()["error"]["message"] == "temperature: range: 0..1"


def test_reasoning_verifies_only_for_its_own_account():
    emulator = Emulator()
    emulator.script(Turn("Yes.", thinking="Hmm."))
    again = responses(*post(emulator, responses(), authorization="one").json()["output"], USER)
    assert post(emulator, again, authorization="one").status_code == 200
    assert post(emulator, again, authorization="two").json()["error"]["code"] == "invalid_encrypted_content"


@pytest.mark.parametrize("thinking", [None, "Hmm."])
@pytest.mark.parametrize(
    "model", ["gpt-4.1", "mistral-large-latest", "kimi-k2.5", "deepseek-v4-flash", "grok-4", "gemini-3.8-flash"]
)
def test_each_server_takes_its_own_reply_back(model, thinking):
    emulator = Emulator()
    emulator.script(Turn("Looking.", [("grep", {}), ("grep", {})], thinking))
    message = post(emulator, chat(model, tools=chat_tools())).json()["choices"][0]["message"]
    results = [{"role": "tool", "tool_call_id": call["id"], "content": "found"} for call in message["tool_calls"]]
    assert post(emulator, chat(model, message, *results, tools=chat_tools())).status_code == 200


@pytest.mark.parametrize(("model", "status"), [("deepseek-v4-flash", 400), ("grok-4", 200)])
def test_only_deepseek_wants_its_reasoning_back(model, status):
    emulator = Emulator(strict=False)
    emulator.script(Turn(tool_calls=[("grep", {}, "abcdefghi")], thinking="Hmm."))
    post(emulator, chat("deepseek-v4-flash"))
    assert post(emulator, chat(model, *chat_step())).status_code == status


def test_dialects_of_thinking():
    emulator = Emulator(respond=lambda exchange: Turn("Yes.", thinking="Hmm."))
    message = post(emulator, chat("magistral-medium")).json()["choices"][0]["message"]
    assert message["content"] == [MISTRAL_THINKING, text("Yes.")]
    assert '"thinking":[{"type":"text","text":"Hm"}]' in post(emulator, chat("magistral-medium", stream=True)).text
    usage = post(emulator, chat("grok-4")).json()["usage"]
    assert (usage["completion_tokens"], usage["total_tokens"] - usage["prompt_tokens"]) == (1, 2)


@pytest.mark.parametrize(("marker", "read"), [({}, 0), ({"cache_control": {"type": "ephemeral"}}, 2001)])
def test_alibabas_models_on_openrouter_cache_only_at_markers(marker, read):
    emulator = Emulator()
    for _ in range(2):
        post(emulator, chat("qwen/qwen3-coder-plus", turn("user", text("word" * 2000) | marker)))
    assert emulator.exchanges[-1].cached_tokens == read


@pytest.mark.parametrize(
    "sent",
    [
        claude(tools=[{"name": "grep", "input_schema": OBJECT}], tool_choice={"type": "none"}),
        responses(tools=[{"type": "function", "name": "grep"}], tool_choice="none"),
        chat("gpt-4.1", tools=chat_tools(), tool_choice="none"),
        gemini(tools=gemini_tools(), toolConfig={"functionCallingConfig": {"mode": "NONE"}}),
    ],
)
@pytest.mark.parametrize("strict", [False, True])
def test_a_strict_model_makes_no_forbidden_call(sent, strict):
    emulator = Emulator(strict=strict)
    emulator.script(Turn(tool_calls=[("scripted_call", {})]))
    reply = post(emulator, sent).text
    assert ("scripted_call" in reply, "OK." in reply) == (not strict, strict)


@pytest.mark.parametrize(
    ("model", "kept"),
    [("gpt-4.1", True), ("model.gguf", True), ("deepseek-v4-flash", False), ("mistral-large-latest", False)],
)
def test_forbidding_calls_loses_the_prefix_on_some_servers(model, kept):
    emulator = Emulator(strict=False)
    for choice in ("auto", "none"):
        post(emulator, chat(model, USER | {"content": "word" * 2000}, tools=chat_tools(), tool_choice=choice))
    assert (emulator.exchanges[-1].cached_tokens > 0) == kept


REPORT = closed(
    title={"type": "string"},
    level={"enum": ["low", "high"]},
    tags={"type": "array", "items": {"type": "string"}},
    owner={"anyOf": [{"type": "string"}, {"type": "null"}]},
    size={"$ref": "#/$defs/Size"},
) | {"$defs": {"Size": closed(lines={"type": "integer"})}}


@pytest.mark.parametrize(
    "sent",
    [
        claude_output(REPORT),
        responses_output(REPORT),
        chat("gpt-4.1", response_format=chat_output(REPORT)),
        gemini(generationConfig=gemini_output(REPORT)),
    ],
)
def test_the_default_reply_has_the_shape_that_was_asked_for(sent):
    expected = json.dumps({"title": "", "level": "low", "tags": [], "owner": None, "size": {"lines": 0}})
    assert json.dumps(expected) in post(Emulator(), sent).text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("sent", "reason"),
    [
        (claude(), "max_tokens"),
        (responses(), "max_output_tokens"),
        (chat("gpt-4.1"), "length"),
        (gemini(), "MAX_TOKENS"),
    ],
)
def test_a_cut_turn_stops_at_the_output_limit(sent, reason, stream):
    emulator = Emulator()
    emulator.script(Turn(tool_calls=[("", '{"path": "a', "odd id/1")], cut=True))
    path, body = sent
    if stream:
        path = path.replace(":generateContent", ":streamGenerateContent")
    reply = post(emulator, (path, body | {"stream": stream})).text.replace(": ", ":")
    assert f':"{reason}"' in reply
    assert '"name":""' in reply
    assert "odd id/1" in reply


def test_strict_ids_look_random_but_repeat_from_run_to_run():
    def ids():
        emulator = Emulator(respond=lambda exchange: Turn(tool_calls=[("grep", {})] * 2))
        return [block["id"] for _ in range(2) for block in post(emulator, claude()).json()["content"]]

    assert ids() == ids()
    assert len({call_id[:10] for call_id in ids()}) == 4
