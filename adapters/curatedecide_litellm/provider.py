"""One model behind LiteLLM, with LiteLLM's own retries off and its keys kept to their providers."""

import asyncio
import os
import traceback
from collections.abc import Callable
from typing import Any

from curatedecide import BackendSettings, Usage
from curatedecide.backend import (
    TOO_LARGE,
    Caller,
    Json,
    Model,
    ProcessLock,
    Server,
    parse_servers,
    scrubbed,
    status_error,
)
from curatedecide.errors import ConfigError, MemberError, RejectedError, require_extra

# For these, an explicit key keeps LiteLLM from sending any credential of its own finding to the URL.
URL_PROVIDERS = frozenset(
    [
        "anthropic",
        "deepseek",
        "fireworks_ai",
        "gemini",
        "groq",
        "hosted_vllm",
        "litellm_proxy",
        "mistral",
        "ollama",
        "ollama_chat",
        "openai",
        "openrouter",
        "together_ai",
    ]
)
# LiteLLM reaches these, and any plain completion, through OpenAI's SDK and not through its own handler.
SDK_PROVIDERS = frozenset(("litellm_proxy", "openai"))
NO_KEY = "no-key"
_SECRET_NAMES = ("KEY", "TOKEN", "SECRET", "PASSWORD")
_setting_up = ProcessLock()


class LiteLLMModel(Model):
    """`target` is `PROVIDER/NAME`, `PROVIDER/NAME@URL[,URL...]`, or with `router`, one of its model names.

    A router keeps its own retries and failover, so ours are off. `parameters` go to each call.
    """

    scheme, sdk_providers = "litellm", SDK_PROVIDERS
    weights_can_change = True

    def __init__(
        self, target: str, settings: BackendSettings | None = None, *, router: Any = None, **parameters: Any
    ) -> None:
        require_extra("litellm", "litellm")
        # Vertex writes versions as NAME@DATE, so only an @ before a scheme starts the URL.
        self.model, at, rest = target.partition("@http")
        self.settings, self.router, self.parameters = settings or BackendSettings(), router, parameters
        if router is not None:
            self.settings = self.settings.model_copy(update={"retries": 0})
            # A router's hooks and routing strategy may choose a deployment from the caller's context.
            self.is_pure = False
        servers = parse_servers(f"http{rest}" if at else "", self.settings)
        self.provider = provider = self.model.partition("/")[0]
        if "://" in self.model:
            # Some providers, such as huggingface/, would send their key to a model name that is a URL.
            raise ConfigError("a litellm: model's name cannot be a URL; write litellm:openai/NAME@http://host/v1")
        if at and provider not in URL_PROVIDERS:
            raise ConfigError(
                f"litellm:{self.model} cannot take a URL, which could draw that provider's credentials to it; "
                "write openai/NAME@URL, or set the provider's own base-URL variable"
            )
        if any(server.query for server in servers):
            raise ConfigError("a litellm: URL cannot have a query; pass the key as api_key=")
        self.name = f"{self.scheme}:{self.model}" + (f"@{','.join(server.url for server in servers)}" if at else "")
        self._caller = Caller(self.name, servers, self.settings)
        self._litellm: Any = None

    def __getstate__(self) -> Any:
        """The module and the connections belong to this process."""
        return super().__getstate__() | {"_litellm": None, "_clients": None}

    async def prepare(self) -> None:
        if self._litellm is None:
            await asyncio.to_thread(self._set_up_once)

    def _set_up_once(self) -> None:
        with _setting_up:
            if self._litellm is None:
                self._set_up()

    def _set_up(self) -> None:
        # Otherwise the import fetches a price list, and the first call to Anthropic a list of headers.
        os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
        os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        import litellm

        from curatedecide_litellm.clients import Clients

        litellm.suppress_debug_info = True
        self._clients = Clients(self.name)
        self._ask_litellm(litellm)
        self._litellm = litellm

    def _ask_litellm(self, litellm: Any) -> None:
        """Find out what the model can do, once LiteLLM is imported."""

    async def aclose(self) -> None:
        if self._litellm:
            await self._clients.aclose()

    async def _whereabouts(self) -> tuple[object, ...]:
        await self.prepare()
        bases = sorted(
            (name, value)
            for name, value in os.environ.items()
            if name.endswith(("_API_BASE", "_BASE_URL")) and name.startswith(self.provider.upper())
        )
        routes = [
            (
                entry["model_name"],
                entry["litellm_params"].get("model"),
                entry["litellm_params"].get("api_base"),
            )
            for entry in getattr(self.router, "model_list", ())
        ]
        return self.name, bases, routes, self.parameters

    async def list_price(self, usage: Usage) -> float | None:
        await self.prepare()
        prices = self._litellm.model_cost
        listed = prices.get(self.model) or prices.get(self.model.partition("/")[2]) or {}
        if "input_cost_per_token" not in listed:
            return None
        return float(
            usage.input_tokens * listed["input_cost_per_token"]
            + usage.output_tokens * listed.get("output_cost_per_token", 0)
        )

    async def _send[Result](
        self,
        method: str,
        call: dict[str, Any],
        read: Callable[[Json, float | None], Result],
        stem: str = "",
        *,
        is_long: bool = False,
    ) -> Result:
        """`method` names LiteLLM's function, and `read` gets its reply and that reply's cost."""
        send = getattr(self.router or self._litellm, method)

        async def attempt(server: Server) -> Result:
            reach: dict[str, Any] = {} if self.router else {"max_retries": 0, "num_retries": 0}
            if server.url:
                key, openai_sdk = server.api_key or NO_KEY, "prompt" in call or self.provider in self.sdk_providers
                http = await self._clients.client(server, key, openai_sdk=openai_sdk)
                reach |= {"api_base": server.url, "api_key": key, "client": http}
            elif server.api_key:
                reach["api_key"] = server.api_key
            try:
                response = await send(model=self.model, **call | reach | self.parameters)
            except Exception as error:
                failure = self._typed(error, server)
            else:
                cost = response.hidden_params.get("response_cost")
                return read(response.model_dump(warnings=False), cost or None)
            # Raised out here, so that LiteLLM's own error, which can quote a key, is not attached to it.
            raise failure

        return await self._caller.call(attempt, stem, is_long=is_long)

    def _typed(self, error: Exception, server: Server) -> MemberError:
        secrets = [
            value
            for name, value in os.environ.items()
            if any(word in name for word in _SECRET_NAMES) and len(value) >= 8
        ]
        secrets += [
            str(entry["litellm_params"].get("api_key") or "") for entry in getattr(self.router, "model_list", ())
        ]
        said = scrubbed(
            str(error).partition("\nTraceback")[0],
            [*secrets, *server.secrets, str(self.parameters.get("api_key", ""))],
        )
        if TOO_LARGE in "".join(traceback.format_exception(error, limit=0)):
            return RejectedError(self.name, TOO_LARGE)
        status = getattr(error, "status_code", None)
        if not isinstance(status, int):
            return MemberError(self.name, f"LiteLLM raised {type(error).__name__}: {said}")
        # LiteLLM reports a missing key as a server fault, which no retry can cure.
        if "missing credentials" in said.lower() or "api_key client option" in said:
            status = 401
        headers = getattr(error, "litellm_response_headers", None) or getattr(
            getattr(error, "response", None), "headers", {}
        )
        # LiteLLM's error may keep only the message, and the provider's code stays with the error that it replaced.
        body = f"{getattr(error, 'body', '')} {getattr(error.__context__, 'body', '')}"
        # A body that could not be parsed comes with the status that it was sent with.
        return status_error(self.name, 502 if status < 300 else status, said, headers, body)
