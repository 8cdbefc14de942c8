"""The environment variables that send a program to the proxy, and where it would have gone without them."""

import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from warmprefix import ConfigError

from ._upstreams import Upstream, default_upstreams


class _Variables(NamedTuple):
    of_sdk: str
    of_litellm: str


_VARIABLES = {
    "anthropic": _Variables("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
    "openai": _Variables("OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "gemini": _Variables("GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
}
_OF_AZURE = ("AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY")
_ASSIGNMENT = re.compile(r"""^[ \t]*(?:export )?[ \t'"]*(\w+)[ \t'"]*[=:][ \t'"`]*([^\s'"`#]+)""", re.MULTILINE)
_HTTP_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


def export_lines(proxy_url: str) -> list[str]:
    return [f"export {names.of_sdk}={shlex.quote(f'{proxy_url}/{name}')}" for name, names in _VARIABLES.items()]


class Redirection:
    """How to run a program through the proxy, so that each of its keys still goes where it would have gone.

    An upstream in `given` counts as the value of its SDK's variable. Raises `ConfigError` for a variable that is no
    URL, and where `dotenv` names an upstream that would be lost.
    """

    def __init__(self, environment: Mapping[str, str], given: Mapping[str, Upstream], dotenv: Path) -> None:
        self._environment = environment
        self.upstreams = default_upstreams() | dict(given)
        """The routes that the proxy needs."""
        self.remarks: list[str] = []
        """What the user should be told."""
        self._paths: dict[str, str] = {}
        self._dotenv = dotenv
        self._in_dotenv = _read_dotenv(dotenv)
        for name, variables in _VARIABLES.items():
            self._redirect(name, variables, is_given=name in given)
            self._check_dotenv(name, variables, is_given=name in given)
        if "openai" not in given:
            self._leave_azure_alone()

    def _redirect(self, name: str, variables: _Variables, *, is_given: bool) -> None:
        sdk_url, litellm_url = (self._environment.get(variable, "").strip() for variable in variables)
        if sdk_url and not is_given:
            self.upstreams[name] = Upstream.of(name, sdk_url, variables.of_sdk)
        # For OpenAI, litellm prefers the SDK's variable. Setting that would send a third party's key to OpenAI.
        if not (name == "openai" and litellm_url and not sdk_url and not is_given):
            self._paths[variables.of_sdk] = name

        if litellm_url:
            route = f"{name}-litellm"
            whole_url_as_base = litellm_url.removesuffix("/v1/messages")  # litellm takes either.
            self.upstreams.setdefault(route, Upstream.of(route, whole_url_as_base, variables.of_litellm))
            self._paths[variables.of_litellm] = route
        elif name == "gemini" and (is_given or not sdk_url):
            self._paths[variables.of_litellm] = "gemini/v1beta"  # It does not read the SDK's variable.

    def _check_dotenv(self, name: str, variables: _Variables, *, is_given: bool) -> None:
        """A program that loads the file keeps a variable that is already set, so ours would win."""
        advice = f"Export it, or give its URL as --upstream {name}=URL."
        # Reading a pipe might take its content from the program.
        if self._dotenv.is_fifo() and not is_given and not self._environment.get(variables.of_sdk):
            raise ConfigError(f"{self._dotenv} is a pipe, which may set {variables.of_sdk}. {advice}")

        for variable in variables:
            url = self._in_dotenv.get(variable, "").rstrip("/")
            is_known = is_given or self._environment.get(variable) or url == str(self.upstreams[name])
            if url and not is_known:
                if variable == variables.of_litellm:
                    advice = "Export it."  # Its URL may have more of the path than an upstream's.
                raise ConfigError(
                    f"{self._dotenv} sets {variable}, and the proxy's variables would hide that. {advice}"
                )
            if url and is_given:
                self._paths.setdefault(variable, name)

    def _leave_azure_alone(self) -> None:
        """Node's Azure client prefers OpenAI's variable to its own, and would send its key to OpenAI."""
        of_sdk = _VARIABLES["openai"].of_sdk
        settings = {**self._in_dotenv, **self._environment}
        if any(map(settings.get, _OF_AZURE)) and not settings.get(of_sdk) and of_sdk in self._paths:
            del self._paths[of_sdk]
            self.remarks.append(
                f"{of_sdk} is left unset, since an Azure client would follow it. "
                f"To see requests to OpenAI, add --upstream openai={self.upstreams['openai']}"
            )

    def environment(self, proxy_url: str) -> dict[str, str]:
        """The program's whole environment."""
        changed = {variable: f"{proxy_url}/{path}" for variable, path in self._paths.items()}
        # SDKs send even calls to loopback through an HTTP proxy.
        if any(name.lower() in _HTTP_PROXIES for name in self._environment):
            for name, other in (("no_proxy", "NO_PROXY"), ("NO_PROXY", "no_proxy")):
                hosts = self._environment.get(name) or self._environment.get(other, "")
                changed[name] = hosts if hosts == "*" else f"{hosts},127.0.0.1".lstrip(",")
        return {**self._environment, **changed}


def _read_dotenv(path: Path) -> dict[str, str]:
    """The first word of each value. Loaders disagree on `NAME: value` and on broken quotes, so a line stands alone."""
    if not path.is_file():  # A virtual environment often has this name.
        return {}
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}, which may name an upstream: {error.strerror}.") from None
    if "\0" in text:
        raise ConfigError(f"Cannot read {path}, which may name an upstream. Save it as UTF-8.")
    return dict(_ASSIGNMENT.findall(text))
