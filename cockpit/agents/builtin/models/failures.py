"""Why an attempt failed, in one form for the three APIs, and what a person can do about it."""

import re
from dataclasses import dataclass

from cockpit.agents.builtin.models.base import ContextFull, ModelError
from cockpit.agents.builtin.models.names import api_keys

UNREACHABLE = "unreachable"
BROKEN_STREAM = "broken_stream"
NOT_A_STREAM = "not_a_stream"

_PASSING = re.compile(
    r"unreachable|broken_stream|server_error|api_error|overloaded|rate_limit|timeout|unavailable"
)
_NO_CREDIT = re.compile(r"insufficient_quota|billing_error|credit balance")
_CONTEXT_FULL = re.compile(
    r"context_length_exceeded|exceed_context_size|prompt is too long|maximum context length"
    r"|exceed\w* (the )?(model's )?(available |maximum )?context"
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
        self._words = f"{code} {message}".lower()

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
        return self.status == 402 or bool(_NO_CREDIT.search(self._words))

    @property
    def context_full(self) -> bool:
        return self.status == 413 or bool(_CONTEXT_FULL.search(self._words))

    @property
    def stale_reasoning(self) -> bool:
        return self.status == 400 and bool(_STALE_REASONING.search(self._words))

    @property
    def rejects_summaries(self) -> bool:
        return self.status == 400 and bool(re.search(r"reasoning|thinking", self._words))

    @property
    def rejects_images(self) -> bool:
        """llama.cpp says so with a 500. A server that knows only text may just fail to parse the list."""
        return self.status in (400, 404, 415, 422, 500) and bool(_NO_IMAGES.search(self._words))

    @property
    def unknown_model(self) -> bool:
        return "model_not_found" in self.code or (self.status == 404 and "model" in self._words)


@dataclass(frozen=True)
class Endpoint:
    """Puts a failure into words. Whatever the server said comes out as one line with no key in it."""

    model: str
    address: str
    key_variable: str
    has_key: bool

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
                f"The context of {self.model} is full. Start a new session, or choose a larger model."
            )
        if failure.status == 401:
            # The server's words are left out, as some quote a part of the key.
            if not self.has_key:
                return ModelError(f"{self.address} wants an API key. Set {self.key_variable}.")
            return ModelError(f"{self.address} rejected the API key. Check {self.key_variable}.")
        if failure.unknown_model:
            return ModelError(f"{self.address} has no model {self.model} for this key. Check --model.")
        if failure.code == NOT_A_STREAM or failure.status in (404, 405):
            return ModelError(
                f"{self.address} does not serve the API of {self.model}. "
                "Check --base-url: it ends in /v1 for openai: and chat:, but not for anthropic:."
            )
        return ModelError(f"{cause}. {self._fix(failure, attempts)}")

    def _fix(self, failure: ModelFailure, attempts: int) -> str:
        if failure.no_credit:
            return "Add credit to the account, or choose another model."
        if failure.code == UNREACHABLE:
            return "Check that the server is running, the network, and --base-url."
        if failure.passing:
            tried = f"Gave up after {attempts} attempts. " if attempts > 1 else ""
            return tried + (f"Try again in {failure.wait:.0f} s." if failure.wait else "Try again later.")
        if failure.status == 403:
            return f"Check what the key in {self.key_variable} is allowed to use."
        if "/v1/responses" in failure.message and self.model.startswith("chat:"):
            return f"Use openai:{self.model.removeprefix('chat:')}."
        if "policy" in failure.code or "invalid_prompt" in failure.code:
            return "Review what the agent was doing, then reword the task."
        return "Check the model's settings, or choose another model."

    def _quote(self, message: str) -> str:
        for key in api_keys():
            message = message.replace(key, "[key]")
        line = " ".join("".join(c if c.isprintable() else " " for c in message[:2000]).split()).rstrip(".")
        return line if len(line) <= 400 else f"{line[:400]}…"
