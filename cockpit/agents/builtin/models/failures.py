"""Why an attempt failed, in one form for the three APIs, and what a person can do about it."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass

from cockpit.agents.builtin.models.base import ContextFull, ModelError, Refused
from cockpit.agents.builtin.models.routes import Route

UNREACHABLE = "unreachable"
BROKEN_STREAM = "broken_stream"
NOT_A_STREAM = "not_a_stream"

_PASSING = re.compile(
    r"unreachable|broken_stream|server_error|api_error|overloaded|rate_limit|timeout|unavailable"
)
_NO_CREDIT = re.compile(r"insufficient_quota|billing_error|credit balance")
_TOO_LARGE = re.compile(r"request.(entity.)?too.large")
_SLOW_DOWN = re.compile(r"rate.limit|throttl|too many requests|per (minute|min|day)|quota")
_CONTEXT_FULL = re.compile(
    r"context.(length|window|size|limit).{0,20}(exceed|is only|is full)|context.overflow"
    r"|(exceed|greater than|longer than|larger than|too large for|fit in).{0,60}context"
    r"|maximum (context|prompt|input) (length|size)|exceeded model token limit|too many (input )?tokens"
    r"|(prompt|input|messages?|conversation) (is |are )?too (long|large)"
    r"|(input|prompt) (token count|length|tokens?).{0,40}exceeds"
    r"|reduce the length of the (messages|prompt)|inputs.? tokens \+|range of input length"
)
_NO_IMAGES = re.compile(r"image|vision|multi-?modal|content\W.{0,40}\bstring")
_STALE_REASONING = re.compile(
    r"invalid_encrypted_content|encrypted content|different conversation|prefix_mismatch"
    r"|signature\W+in\W+thinking|thinking\W+blocks? .*cannot be modified"
    r"|required (\W?reasoning\W?|following) item"
)


class ModelFailure(Exception):
    """`message` may be the server's own words, so it is shown only through `Endpoint`."""

    def __init__(
        self, message: str, *, code: str = "", status: int | None = None, wait: float | None = None
    ) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.status = status
        self.wait = wait
        self.words = f"{code} {message[:4000]}".lower()

    @classmethod
    def reported(cls, body: object, status: int | None = None, wait: float | None = None) -> "ModelFailure":
        """From an error's body, in the shapes that the APIs and their imitators use."""
        if isinstance(body, list) and body:
            body = body[0]
        if isinstance(body, dict) and body.get("error"):
            body = body["error"]
        if not isinstance(body, dict):
            text = str(body or "").strip()
            return cls("" if text.startswith("<") else text, status=status, wait=wait)
        message = str(body.get("message") or body.get("detail") or "")
        if isinstance(block := body.get("misalignment"), dict):
            message += f" {block.get('detailed_explanation') or ''} ({block.get('error_type') or 'other'})"
        # A router's own message only says that the provider behind it has failed.
        if isinstance(behind := body.get("metadata"), dict) and (raw := behind.get("raw")):
            with suppress(ValueError, TypeError, RecursionError):
                raw = json.loads(raw)
            cause = cls.reported(raw)
            message += f": {behind.get('provider_name') or 'it'} said: {cause.message or raw} {cause.code}"
        if status is None and isinstance(body.get("code"), int):
            status = body["code"]
        code = " ".join(str(body[key]) for key in ("code", "type", "param") if body.get(key))
        return cls(message, code=code, status=status, wait=wait)

    @property
    def passing(self) -> bool:
        """The same request may well succeed later."""
        if self.context_full or self.no_credit:
            return False
        if self.status is not None:
            return self.status in (408, 409, 429) or (self.status >= 500 and self.status != 501)
        return self.code in ("", "error") or bool(_PASSING.search(self.code))

    @property
    def no_credit(self) -> bool:
        return self.status == 402 or bool(_NO_CREDIT.search(self.words))

    @property
    def context_full(self) -> bool:
        """Or the request is larger than the account may send in a minute, which has the same remedy."""
        if self.status == 413 or _TOO_LARGE.search(self.words):
            return True
        return (
            self.status != 429
            and bool(_CONTEXT_FULL.search(self.words))
            and not _SLOW_DOWN.search(self.words)
        )

    @property
    def overloaded(self) -> bool:
        return self.status == 529 or "overloaded" in self.code

    @property
    def against_policy(self) -> bool:
        return bool(re.search(r"policy|invalid_prompt|content_filter", self.code))

    @property
    def is_about_the_request(self) -> bool:
        """Another form of it might pass."""
        is_explained = self.context_full or self.no_credit or self.unknown_model or self.against_policy
        is_refusal = self.status in (400, 422) or (self.status is None and "invalid_request" in self.code)
        return is_refusal and not is_explained

    @property
    def stale_reasoning(self) -> bool:
        return self.status == 400 and bool(_STALE_REASONING.search(self.words))

    @property
    def rejects_images(self) -> bool:
        """llama.cpp says so with a 500. A server that knows only text may just fail to parse the list."""
        return self.status in (400, 404, 415, 422, 500) and bool(_NO_IMAGES.search(self.words))

    @property
    def unknown_model(self) -> bool:
        return "model_not_found" in self.code or (self.status == 404 and "model" in self.words)


@dataclass(frozen=True)
class Endpoint:
    """Puts a failure into words. Whatever the server said comes out as one line with no key in it."""

    model: str
    address: str
    route: Route
    keys: tuple[str, ...]

    def cause(self, failure: ModelFailure) -> str:
        said = self._quote(failure.message)
        if failure.code == UNREACHABLE:
            return f"Cannot reach {self.address}: {said}"
        if failure.code == BROKEN_STREAM:
            return f"The reply from {self.address} broke off: {said}"
        answered = f"answered {failure.status}" if failure.status else "reported an error"
        return f"{self.address} {answered}" + (f": {said}" if said else "")

    def error(self, failure: ModelFailure, attempts: int) -> ModelError:
        cause = self.cause(failure)
        if failure.context_full:
            return ContextFull(
                f"The context of {self.model} is full ({cause}). "
                "Start a new session, or choose a larger model."
            )
        if failure.status == 401:
            return ModelError(self._about_the_key())
        if failure.unknown_model:
            return ModelError(f"{self.address} has no model {self.model} for this key. Check --model.")
        if failure.code == NOT_A_STREAM or failure.status in (404, 405):
            return ModelError(
                f"{self.address} does not serve the API of {self.model}. "
                "Check --base-url: it ends in /v1 for openai: and chat:, but not for anthropic:."
            )
        if failure.is_about_the_request:
            return Refused(cause, self._fix(failure, attempts))
        return ModelError(f"{cause}. {self._fix(failure, attempts)}")

    def why_unlisted(self, failure: ModelFailure) -> str:
        return self._about_the_key() if failure.status == 401 else f"{self.cause(failure)}."

    def _about_the_key(self) -> str:
        """The server's words are left out, as some quote a part of the key."""
        variable = self.route.key_variable
        if self.route.key:
            return f"{self.address} rejected the API key. Check {variable}."
        name_it = "Name its variable with api_key_env"
        return f"{self.address} wants an API key. {name_it}{f', or set {variable}' * bool(variable)}."

    def _fix(self, failure: ModelFailure, attempts: int) -> str:
        if failure.no_credit:
            return "Add credit to the account, or choose another model."
        if failure.code == UNREACHABLE:
            names = (name for name in os.environ if re.fullmatch(r"(?i)(all|https?)_proxy", name))
            proxies = "".join(f"the proxy in {name}, " for name in names if os.environ[name])
            return f"Check that the server is running, the network, {proxies}and --base-url."
        if failure.passing:
            tried = f"Gave up after {attempts} attempts. " if attempts > 1 else ""
            return tried + (f"Try again in {failure.wait:.0f} s." if failure.wait else "Try again later.")
        if failure.status == 403:
            return f"Check what the key in {self.route.key_variable or 'api_key_env'} is allowed to use."
        if "/v1/responses" in failure.message and self.model.startswith("chat:"):
            return f"Use openai:{self.model.removeprefix('chat:')}."
        if failure.against_policy:
            return "Review what the agent was doing, then reword the task."
        return "Check the model's settings, or choose another model."

    def _quote(self, message: str) -> str:
        for key in self.keys:
            message = message.replace(key, "[key]")
        line = " ".join("".join(c if c.isprintable() else " " for c in message[:2000]).split()).rstrip(".")
        return line if len(line) <= 400 else f"{line[:400]}…"
