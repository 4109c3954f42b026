"""Carries a request through the provider's own SDK, and turns whatever goes wrong into a `ModelFailure`.

The SDK does the keys, headers, proxies and event framing. Its retries are off: they cannot be seen, and
they do not cover a stream that has started.
"""

import os
import time
from collections.abc import AsyncGenerator, Mapping
from email.utils import parsedate_to_datetime
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from cockpit.agents.builtin.models.failures import BROKEN_STREAM, NOT_A_STREAM, UNREACHABLE, ModelFailure
from cockpit.agents.builtin.models.wire import Json
from cockpit.protocol.errors import UsageError

CONNECT_SECONDS = 10.0
# A local model can be silent for minutes while it reads a long prompt.
SILENT_SECONDS = 600.0


class Transport:
    def __init__(self, api: str, key: str, base_url: str | None) -> None:
        """Blocks for seconds while the SDK is imported."""
        provider = "anthropic" if api == "anthropic" else "openai"
        base_url = base_url or os.environ.get(f"{provider.upper()}_BASE_URL") or None
        if base_url:
            _check_url(base_url)
        elif not key:
            raise UsageError(
                "A chat: model needs its server's address. Give --base-url, such as http://localhost:11434/v1."
            )
        # The two SDKs have the same shape under the same names.
        self._sdk: Any = import_module(provider)
        client = self._sdk.AsyncAnthropic if provider == "anthropic" else self._sdk.AsyncOpenAI
        timeout = self._sdk.Timeout(SILENT_SECONDS, connect=CONNECT_SECONDS)
        try:
            self._client = client(api_key=key or "none", base_url=base_url, max_retries=0, timeout=timeout)
        except (ValueError, ImportError, OSError) as error:
            raise UsageError(
                f"Cannot set up a connection to the model ({type(error).__name__}). "
                "Check the proxy and certificate variables, such as HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE."
            ) from None
        self.address: str = self._client.base_url.netloc.decode()

    async def events(self, path: str, body: bytes) -> AsyncGenerator[Json, None]:
        started = False
        try:
            stream = await self._client.post(
                path, content=body, cast_to=object, stream=True, stream_cls=self._sdk.AsyncStream[object]
            )
            async with stream:
                async for event in stream:
                    started = True
                    yield event
                if not started and "event-stream" not in stream.response.headers.get("content-type", ""):
                    raise ModelFailure("", code=NOT_A_STREAM)
        except self._sdk.APIConnectionError as error:
            why = "it took too long" if isinstance(error, self._sdk.APITimeoutError) else _root_cause(error)
            raise ModelFailure(why, code=BROKEN_STREAM if started else UNREACHABLE) from None
        except self._sdk.APIError as error:
            # An error within a stream has no status, or the 200 with which the stream began.
            if getattr(error, "status_code", 200) == 200:
                raise ModelFailure.reported(error.body) from None
            raise ModelFailure.reported(
                error.body, error.status_code, _wait(error.response.headers)
            ) from None

    async def close(self) -> None:
        await self._client.close()


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise UsageError(
            "The model's base URL is not an http or https URL. Write it like http://localhost:11434/v1."
        )


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause.exceptions[0] if isinstance(cause, ExceptionGroup) else cause
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(getattr(error, "strerror", None) or error) or "the connection was closed"


def _wait(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks for before another attempt."""
    try:
        if milliseconds := headers.get("retry-after-ms"):
            return max(0.0, float(milliseconds) / 1000)
        given = headers.get("retry-after", "")
        if ":" in given:
            return max(0.0, parsedate_to_datetime(given).timestamp() - time.time())
        return max(0.0, float(given))
    except ValueError:
        return None
