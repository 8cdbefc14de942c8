"""The environment variables that send a program to the proxy, and where it would have gone without them."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from dotenv import dotenv_values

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
        self._paths: dict[str, str] = {}
        for name, variables in _VARIABLES.items():
            self._redirect(name, variables, is_given=name in given)
        self._check_dotenv(dotenv, given)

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

    def _check_dotenv(self, dotenv: Path, given: Mapping[str, Upstream]) -> None:
        """A program that loads the file keeps a variable that is already set, so ours would win."""
        values = _read_dotenv(dotenv)
        for name, variables in _VARIABLES.items():
            for variable in variables:
                url = (values.get(variable) or "").strip().rstrip("/")
                is_known = name in given or self._environment.get(variable) or url == str(self.upstreams[name])
                if url and not is_known:
                    raise ConfigError(
                        f"{dotenv} sets {variable}, and the proxy's variables would hide that. "
                        f"Export it, or give its URL as --upstream {name}=URL."
                    )
                if url and name in given:
                    self._paths.setdefault(variable, name)

    def environment(self, proxy_url: str) -> dict[str, str]:
        """The program's whole environment."""
        changed = {variable: f"{proxy_url}/{path}" for variable, path in self._paths.items()}
        # SDKs send even calls to loopback through an HTTP proxy.
        if any(name.lower() in _HTTP_PROXIES for name in self._environment):
            for name, other in (("no_proxy", "NO_PROXY"), ("NO_PROXY", "no_proxy")):
                hosts = self._environment.get(name) or self._environment.get(other, "")
                changed[name] = hosts if hosts == "*" else f"{hosts},127.0.0.1".lstrip(",")
        return {**self._environment, **changed}


def _read_dotenv(path: Path) -> Mapping[str, str | None]:
    if not path.is_file():  # A virtual environment often has this name.
        return {}
    try:
        return dotenv_values(path, encoding="utf-8-sig")
    except OSError as error:
        raise ConfigError(f"Cannot read {path}, which may name an upstream: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"Cannot read {path}, which may name an upstream. Save it as UTF-8.") from None
