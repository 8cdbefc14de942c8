"""Each of a program's keys goes where it would have gone without the proxy."""

import os

import pytest

from warmprefix import ConfigError
from warmprefix_proxy import Redirection, read_upstreams
from warmprefix_proxy._refusal import Refusal

PROXY = "http://127.0.0.1:1"
MAKERS = {
    "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
    "OPENAI_BASE_URL": "https://api.openai.com/v1",
    "GOOGLE_GEMINI_BASE_URL": "https://generativelanguage.googleapis.com",
    "GEMINI_API_BASE": "https://generativelanguage.googleapis.com/v1beta",
}


@pytest.fixture
def dotenv(tmp_path):
    return tmp_path / ".env"


def destinations(dotenv, *given, **environment):
    """Where each variable leads in the end."""
    redirection = Redirection(environment, read_upstreams(given), dotenv)
    found = {}
    for variable, url in redirection.environment(PROXY).items():
        assert url.startswith(PROXY)
        name, slash, rest = url.removeprefix(f"{PROXY}/").partition("/")
        found[variable] = f"{redirection.upstreams[name]}{slash}{rest}"
    return found


def test_by_default_each_leads_to_its_maker(dotenv):
    assert destinations(dotenv) == destinations(dotenv, OPENAI_BASE_URL="") == MAKERS


def test_each_variable_keeps_its_own_upstream(dotenv):
    names = [*MAKERS, "ANTHROPIC_API_BASE", "OPENAI_API_BASE"]
    before = {name: f"http://localhost:9/{name}" for name in names}
    assert destinations(dotenv, **before) == before


def test_litellms_key_for_a_third_party_does_not_go_to_openai(dotenv):
    assert "OPENAI_BASE_URL" not in destinations(dotenv, OPENAI_API_BASE="http://localhost:9/v1")


def test_litellms_key_for_google_does_not_go_to_the_sdks_gateway(dotenv):
    assert "GEMINI_API_BASE" not in destinations(dotenv, GOOGLE_GEMINI_BASE_URL="http://localhost:9")


def test_litellm_adds_the_path_to_a_whole_url_only_once(dotenv):
    found = destinations(dotenv, ANTHROPIC_API_BASE="http://localhost:9/v1/messages")
    assert found["ANTHROPIC_API_BASE"] == "http://localhost:9"


def test_an_argument_comes_before_the_variable(dotenv):
    found = destinations(dotenv, "openai=http://localhost:8", OPENAI_BASE_URL="nonsense")
    assert found["OPENAI_BASE_URL"] == "http://localhost:8"


def test_a_variable_that_is_no_url_is_named(dotenv):
    with pytest.raises(ConfigError, match="OPENAI_BASE_URL is not an http"):
        destinations(dotenv, OPENAI_BASE_URL="localhost:9")


@pytest.mark.parametrize("variable", [*MAKERS, "ANTHROPIC_API_BASE", "OPENAI_API_BASE"])
@pytest.mark.parametrize(
    "line",
    [
        "{}=http://localhost:9",
        "\ufeff{}=http://localhost:9\r\n",
        "A=1\nexport {} = 'http://localhost:9' # mine",
        "{}: http://localhost:9",
        'A="open\n{}=http://localhost:9\nB="x"',
        "{}=${{GATEWAY}}/v1",
    ],
)
def test_an_upstream_that_only_dotenv_names_is_refused(dotenv, variable, line):
    dotenv.write_text(line.format(variable), encoding="utf-8", newline="")
    with pytest.raises(ConfigError, match=f"sets {variable}"):
        destinations(dotenv)
    assert destinations(dotenv, **{variable: "http://localhost:9"})[variable] == "http://localhost:9"


@pytest.mark.parametrize("variable", ["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"])
def test_an_argument_stands_in_for_dotenv(dotenv, variable):
    dotenv.write_text(f"{variable}=http://localhost:9")
    assert destinations(dotenv, "anthropic=http://localhost:8")[variable] == "http://localhost:8"


@pytest.mark.parametrize(
    "text",
    [
        b"# OPENAI_BASE_URL=http://a",
        b"OPENAI_BASE_URL=\nA=1",
        b'OPENAI_BASE_URL="" # none',
        b"OPENAI_BASE_URL=https://api.openai.com/v1/",
        b"# caf\xe9",
    ],
)
def test_a_dotenv_that_names_no_other_upstream(dotenv, text):
    dotenv.write_bytes(text)
    assert destinations(dotenv) == MAKERS


def test_a_dotenv_that_is_a_pipe_is_not_read(dotenv):
    os.mkfifo(dotenv)
    with pytest.raises(ConfigError, match="is a pipe"):
        destinations(dotenv)
    assert destinations(dotenv, **MAKERS) == MAKERS


def test_litellms_url_is_not_asked_for_as_an_upstream(dotenv):
    dotenv.write_text("GEMINI_API_BASE=http://localhost:9/v1beta")
    with pytest.raises(ConfigError, match=r"Export it\.$"):
        destinations(dotenv)


@pytest.mark.parametrize("variable", ["AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY"])
def test_an_azure_client_is_not_led_to_openai(dotenv, variable):
    exported = Redirection({variable: "set"}, {}, dotenv)
    dotenv.write_text(f"{variable}=set")
    for redirection in (exported, Redirection({}, {}, dotenv)):
        assert "OPENAI_BASE_URL" not in redirection.environment(PROXY)
        assert "--upstream openai=" in redirection.remarks[0]
    assert destinations(dotenv, "openai=http://localhost:8")["OPENAI_BASE_URL"] == "http://localhost:8"
    assert destinations(dotenv, OPENAI_BASE_URL="http://localhost:8")["OPENAI_BASE_URL"] == "http://localhost:8"


def test_no_url_at_openai_is_made_for_a_request_to_azure(dotenv):
    upstreams = Redirection({}, read_upstreams(["azure=http://localhost:8"]), dotenv).upstreams
    request = b"/deployments/a/chat/completions", b"api-version=1"
    assert upstreams["azure"].url_for(*request).port == 8
    with pytest.raises(Refusal, match="for Azure"):
        upstreams["openai"].url_for(*request)


def test_a_dotenv_that_is_a_folder_or_not_utf8(dotenv):
    dotenv.mkdir()
    assert destinations(dotenv) == MAKERS
    dotenv.rmdir()
    dotenv.write_text("OPENAI_BASE_URL=http://localhost:9", encoding="utf-16")
    with pytest.raises(ConfigError, match="UTF-8"):
        destinations(dotenv)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, "127.0.0.1"),
        ({"NO_PROXY": "a,b"}, "a,b,127.0.0.1"),
        ({"no_proxy": "a"}, "a,127.0.0.1"),
        ({"NO_PROXY": "*"}, "*"),
    ],
)
def test_the_way_to_the_proxy_passes_no_other(dotenv, before, after):
    environment = Redirection({"HTTP_PROXY": "http://localhost:9", **before}, {}, dotenv).environment(PROXY)
    assert environment["NO_PROXY"] == environment["no_proxy"] == after
