"""Carries a request through the provider's own SDK, and turns whatever goes wrong into a `ModelFailure`.

The SDK does the keys, headers, proxies and event framing. Its retries are off: they cannot be seen, and
they do not cover a stream that has started.
"""

import os
import re
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from email.utils import parsedate_to_datetime
from importlib import import_module
from typing import Any

from cockpit.agents.builtin.models.failures import BROKEN_STREAM, NOT_A_STREAM, UNREACHABLE, ModelFailure
from cockpit.agents.builtin.models.routes import Route
from cockpit.agents.builtin.models.wire import DONE, Json, count, well_formed
from cockpit.protocol.errors import UsageError

CONNECT_SECONDS = 10.0
# A local model can be silent for minutes while it reads a long prompt.
SILENT_SECONDS = 600.0
_LISTING_SECONDS = 5.0
_MOST_MODELS = 2_000
_WINDOW_FIELDS = (
    "context_length",
    "context_window",
    "max_context_length",
    "max_model_len",
    "max_input_tokens",
)
_DONE = re.compile(rb"(?m)^data: ?\[DONE\]")


class Transport:
    def __init__(self, route: Route) -> None:
        """Blocks for seconds while the SDK is imported."""
        # The two SDKs have the same shape under the same names.
        self._sdk: Any = import_module(route.vendor)
        self._route = route
        client = self._sdk.AsyncAnthropic if route.vendor == "anthropic" else self._sdk.AsyncOpenAI
        timeout = self._sdk.Timeout(SILENT_SECONDS, connect=CONNECT_SECONDS)
        try:
            self._client = client(
                api_key=route.key or "none", base_url=route.url, max_retries=0, timeout=timeout
            )
        except (ValueError, ImportError, OSError) as error:
            raise UsageError(
                f"Cannot set up a connection to the model ({type(error).__name__}). "
                "Check variables such as HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE. "
                "A proxy's address starts with http://, https://, socks5:// or socks5h://."
            ) from None
        self.address: str = self._client.base_url.netloc.decode()
        self._options = {"headers": self._without_the_vendors() if route.has_own_key else {}}

    def _without_the_vendors(self) -> dict[str, object]:
        """The SDK adds headers from the vendor's variables, and those can hold credentials too."""
        custom = os.environ.get(f"{self._route.vendor.upper()}_CUSTOM_HEADERS", "").splitlines()
        names = [
            "OpenAI-Organization",
            "OpenAI-Project",
            *(line.partition(":")[0].strip() for line in custom),
        ]
        left_out = {name: self._sdk.Omit() for name in names if name and name.lower() != "authorization"}
        return left_out | {"Authorization": f"Bearer {self._route.key or 'none'}"}

    async def events(self, path: str, body: bytes) -> AsyncGenerator[Json, None]:
        with self._failing(UNREACHABLE):
            stream = await self._client.post(
                path,
                content=body,
                cast_to=object,
                stream=True,
                stream_cls=self._sdk.AsyncStream[object],
                options=self._options,
            )
        ending, started = _Ending(stream.response), False
        with self._failing(BROKEN_STREAM):
            async with stream:
                async for event in stream:
                    started = True
                    yield event
        if not started and "event-stream" not in stream.response.headers.get("content-type", ""):
            raise ModelFailure("", code=NOT_A_STREAM)
        if ending.is_proper:
            yield DONE

    async def models(self) -> dict[str, int | None]:
        path = "/v1/models?limit=1000" if self._route.api == "anthropic" else "/models"
        try:
            with self._failing(UNREACHABLE):
                options = self._options | {"timeout": _LISTING_SECONDS}
                listing = await self._client.get(path, cast_to=object, options=options)
            records = (listing if isinstance(listing, list) else listing["data"] or [])[:_MOST_MODELS]
            return {
                well_formed(record["id"]): max(count(record, field) for field in _WINDOW_FIELDS) or None
                for record in records
            }
        except (ValueError, LookupError, TypeError, AttributeError):
            raise ModelFailure("its list of models is not in the API's format") from None

    async def close(self) -> None:
        await self._client.close()

    @contextmanager
    def _failing(self, code: str) -> Iterator[None]:
        try:
            yield
        except self._sdk.APIConnectionError as error:
            why = "it took too long" if isinstance(error, self._sdk.APITimeoutError) else _root_cause(error)
            raise ModelFailure(why, code=code) from None
        except self._sdk.APIError as error:
            # An error within a stream has no status, or the 200 with which the stream began.
            if getattr(error, "status_code", 200) == 200:
                raise ModelFailure.reported(error.body) from None
            raise ModelFailure.reported(
                error.body, error.status_code, _wait(error.response.headers)
            ) from None


class _Ending:
    """Watches a response's bytes as the SDK reads them."""

    def __init__(self, response: Any) -> None:
        self.is_proper = False
        self._read, response.aiter_bytes = response.aiter_bytes, self._watched

    async def _watched(self) -> AsyncIterator[bytes]:
        tail = b""
        async with aclosing(self._read()) as chunks:
            async for chunk in chunks:
                self.is_proper |= bool(_DONE.search(tail := tail[-16:] + chunk))
                yield chunk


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
