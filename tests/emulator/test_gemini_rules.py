"""Gemini's cache rules and refusals, on raw bodies."""

import pytest

from warmprefix_testing import Turn

MODEL = "gemini-3.8-flash"
VERTEX = "/v1/projects/p/locations/global"
TOOLS = [{"functionDeclarations": [{"name": "grep", "parametersJsonSchema": {"type": "object"}}]}]
CALL = {"functionCall": {"name": "grep", "args": {}}}
RESULT = {"role": "user", "parts": [{"functionResponse": {"name": "grep", "response": {}}}]}


def say(tokens, word="word"):
    return {"role": "user", "parts": [{"text": word * tokens}]}


def model_says(*parts):
    return {"role": "model", "parts": list(parts)}


def allow(name, mode="ANY"):
    return {"toolConfig": {"functionCallingConfig": {"mode": mode, "allowedFunctionNames": [name]}}}


HELLO = say(1)


@pytest.fixture
def send(post):
    def send(*contents, refused=None, model=MODEL, root="/v1beta", headers=None, **body):
        return post(f"{root}/models/{model}:generateContent", {"contents": contents, **body}, refused, headers)

    return send


@pytest.fixture
def create(post):
    def create(tokens=5000, refused=None, model=MODEL, root="/v1beta", **body):
        body = {"model": f"models/{model}", "systemInstruction": say(tokens), "ttl": "60s", **body}
        return post(f"{root}/cachedContents", body, refused).response.get("name")

    return create


@pytest.mark.parametrize(
    ("model", "shared", "added", "read"),
    [
        (MODEL, 4095, 1, 0),
        (MODEL, 4096, 1, 4096),
        ("gemini-2.5-pro", 2048, 1, 2048),
        ("gemini-4-neon", 5000, 2049, 2950),
        ("gemini-4-neon", 5000, 2050, 5000),
    ],
)
def test_implicit_reads(send, model, shared, added, read):
    send(say(shared), model=model)
    assert send(say(shared), say(added), model=model).cached_tokens == read


def test_implicit_entries_expire_and_writes_can_be_turned_off(send, emulator):
    send(say(5000))
    assert send(say(5000), cacheControl={"mode": "OFF"}).cached_tokens == 5000
    emulator.advance(301)
    send(say(5000), cacheControl={"mode": "OFF"})
    assert "cachedContentTokenCount" not in send(say(5000)).response["usageMetadata"]


def test_both_spellings_and_a_tool_mask_share_a_prefix(send):
    send(HELLO, systemInstruction=say(5000), tools=TOOLS)
    tools = [{"function_declarations": [{"parameters_json_schema": {"type": "object"}, "name": "grep"}]}]
    again = send(HELLO, system_instruction=say(5000), tools=tools, **allow("grep"))
    assert again.cached_tokens == again.input_tokens


def test_an_explicit_cache_excludes_implicit_caching(send, create):
    name = create()
    send(say(9000), cachedContent=name)
    again = send(say(9000), cachedContent=name)
    assert (again.input_tokens, again.cached_tokens, again.new_tokens) == (14000, 5000, 0)
    assert send(say(9000), systemInstruction=say(5000)).cached_tokens == 0


def test_explicit_cache_refusals(send, create, emulator):
    create(4095, refused="total_token_count=4095, min_total_token_count=4096")
    create(1023, model="gemini-2.5-flash", refused="min_total_token_count=1024")
    create(10, root=VERTEX, refused="minimum token count to start caching is 4096")
    create(model="gemini-4-argon", refused="not supported")
    create(root="/v1", refused="not found for API version v1")
    create(ttl="60", refused="must end with 's'")
    name = create()
    send(HELLO, cachedContent=name, root="/v1", refused='Unknown name "cachedContent"')
    send(HELLO, cachedContent=name, tools=TOOLS, refused="CachedContent can not be used")
    send(HELLO, cachedContent=name, model="gemini-2.5-pro", refused="has to be the same")
    send(HELLO, cachedContent=name, headers={"x-goog-api-key": "other"}, refused="CachedContent not found")
    emulator.drop_caches()
    assert send(HELLO, cachedContent=name, refused="CachedContent not found").status == 403


@pytest.mark.parametrize(("root", "status", "refused"), [("/v1beta", 403, "not found"), (VERTEX, 400, "is expired")])
def test_an_expired_cache(send, create, emulator, root, status, refused):
    name = create(root=root)
    send(HELLO, cachedContent=name, root=root)
    emulator.advance(61)
    assert send(HELLO, cachedContent=name, root=root, refused=refused).status == status
    [cache] = emulator.all_gemini_caches
    assert cache.ended == cache.created + 60


def test_thought_signatures(send, emulator):
    emulator.script(Turn(tool_calls=[("grep", {})]))
    [part] = send(HELLO).response["candidates"][0]["content"]["parts"]
    send(HELLO, model_says(part), RESULT)
    send(HELLO, model_says(CALL | {"thoughtSignature": "skip_thought_signature_validator"}), RESULT)
    send(HELLO, model_says(CALL), RESULT, HELLO)
    send(HELLO, model_says(CALL), RESULT, model="gemini-2.5-flash")
    send(HELLO, model_says(CALL), RESULT, refused="missing a thought_signature")
    send(HELLO, model_says(part), RESULT, root=VERTEX, refused="Corrupted")
    moved = {"text": "Hi.", "thoughtSignature": part["thoughtSignature"]}
    assert send(HELLO, model_says(moved), HELLO, refused="Corrupted").status == 400


def test_no_two_strict_signatures_are_alike(send, emulator):
    emulator.strict = True
    emulator.script(*[Turn(tool_calls=[("grep", {})])] * 2)
    first, second = (send(HELLO).response["candidates"][0]["content"]["parts"][0] for _ in range(2))
    assert first["thoughtSignature"] != second["thoughtSignature"]
    assert send(HELLO, model_says(first), RESULT, model_says(second), RESULT).status == 200


@pytest.mark.parametrize(
    ("contents", "body", "refused"),
    [
        ([], {}, "contents is not specified"),
        ([say(0)], {"root": VERTEX}, "must have a text parameter"),
        ([HELLO, model_says(CALL), model_says(CALL), RESULT], {}, "number of function response parts"),
        ([HELLO, model_says(CALL), model_says({"text": "Done."})], {}, "number of function response parts"),
        ([HELLO, model_says()], {}, "must not be empty"),
        ([HELLO, RESULT], {}, "immediately after a function call turn"),
        ([HELLO, model_says(CALL, CALL), RESULT], {}, "number of function response parts"),
        ([HELLO], {"tools": TOOLS * 2}, "Duplicate function declaration"),
        ([HELLO], {"tools": TOOLS, **allow("find")}, "subset"),
        ([HELLO], {"tools": TOOLS, **allow("grep", "AUTO")}, "ANY or VALIDATED"),
    ],
)
def test_refusals(send, contents, body, refused):
    assert send(*contents, refused=refused, **body).status == 400
