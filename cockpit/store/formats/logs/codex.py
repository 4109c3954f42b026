"""Codex's rollout files: the items that the model saw, among events that mostly repeat them for the screen.

The earliest have a header and then bare items. Later ones wrap each in a `payload`, with its time.
"""

import re
from contextlib import suppress
from urllib.parse import unquote

import msgspec
from msgspec.structs import astuple

from cockpit.protocol.values import Usage
from cockpit.state import wording
from cockpit.store.formats.logs.calls import call_of
from cockpit.store.formats.logs.conversation import (
    INTERRUPTED,
    UNREADABLE,
    Call,
    Conversation,
    Reply,
    Result,
    Said,
)
from cockpit.store.formats.logs.fields import Fields

_RECORDS = {"session_meta", "response_item", "event_msg", "turn_context"}
_BOOKKEEPING = {"world_state", "inter_agent_communication_metadata", "ghost_snapshot"}
_EVENTS_THAT_ADD_NOTHING = {
    "agent_message",
    "agent_reasoning",
    "agent_reasoning_raw_content",
    "context_compacted",
    "entered_review_mode",
    "exited_review_mode",
    "image_generation_end",
    "mcp_tool_call_end",
    "sub_agent_activity",
    "task_started",
    "thread_goal_updated",
    "thread_settings_applied",
    "turn_started",
    "view_image_tool_call",
    "web_search_end",
}
_INJECTED = re.compile(
    rb"\s*(<(\w+[_ ]\w+|skill)>|# AGENTS\.md instructions"
    rb"|Warning: (apply_patch was|The maximum number of unified exec))"
)
_IMAGE_TAG = re.compile(rb"</?image\b[^>]*>")
_HEADER = re.compile(
    rb"(?:(?:Exit code|Wall time|Chunk ID|Process|Original token|Total output|Warning: trunc)[^\n]*\n){1,8}"
    rb"Output:\n?"
)
_REJECTED = re.compile(rb'(exec command|patch) rejected|(exec_command failed[^\n]*)?Rejected\("')
_COMPACTED = b"its context was compacted"


def reader_for(record: Fields) -> "Reader | None":
    is_wrapped = record.word("type") in _RECORDS and "payload" in record
    return Reader() if is_wrapped or _is_early_header(record) else None


def _is_early_header(record: Fields) -> bool:
    return "type" not in record and {"id", "timestamp", "instructions"} <= record.raw.keys()


class Reader:
    def __init__(self) -> None:
        self.log = Conversation("Codex")
        self._has_header = False
        self._own_from = 0
        self._reply: Reply | None = None
        self._reply_is_open = False
        self._early_usage = self._total = Usage()
        self._responses: set[str] = set()
        self._settled: set[str] = set()
        """The calls whose result came from an event, which says more than what the model was given."""

    def read(self, record: Fields) -> None:
        log, kind, payload = self.log, record.word("type"), record["payload"]
        if "record_type" in record or ("ordinal" in record and record.count("ordinal") < self._own_from):
            return
        log.at = record.time("timestamp")
        match kind:
            case "" if _is_early_header(record):
                self._header(record)
            case "session_meta":
                self._header(payload)
            case "turn_context":
                log.model = payload.word("model") or log.model
                log.workspace = log.workspace or payload.word("cwd")
            case "response_item":
                self._item(payload)
            case "event_msg":
                self._event(payload)
            case "token_usage_record":
                if (id := payload.word("response_id")) not in self._responses or not id:
                    self._responses.add(id)
                    self._spend(_usage(payload["usage"]))
            case "compacted":
                log.say("notice", _COMPACTED)
                log.say("note", payload.text("message"))
            case _:
                self._item(record)

    def _header(self, header: Fields) -> None:
        """A fork repeats its parent's after its own."""
        if self._has_header:
            return
        log, self._has_header = self.log, True
        log.first_time, log.version, log.workspace = log.at, header.word("cli_version"), header.word("cwd")
        log.branch, log.is_subagent = header["git"].word("branch"), "subagent" in header["source"]
        self._own_from = header.count("subagent_history_start_ordinal")
        if parent := header.word("forked_from_id"):
            shared = "is left out" if self._own_from or "history_base" in header else "is here too"
            log.caveats.append(f"It was forked from Codex's session {parent}. What the two share {shared}.")

    def _item(self, item: Fields) -> None:
        log, kind = self.log, item.word("type")
        match kind:
            case "message" if item.word("role") == "assistant":
                text = item.content("content")
                self._current_reply().texts.append(text)
            case "message" if item.word("role") == "user":
                self._user(item)
            case "message" | "agent_message":
                log.say("note", item.content("content"))
            case "reasoning":
                thoughts = item.parts("summary") + item.parts("content")
                self._current_reply().thoughts += thoughts
            case "function_call":
                self._call(item, item.word("name"), item.text("arguments"))
            case "custom_tool_call":
                self._call(item, item.word("name"), item.text("input"))
            case "local_shell_call" | "web_search_call" | "tool_search_call" | "image_generation_call":
                arguments = item.raw.get("action") or item.raw.get("arguments") or b"{}"
                call = self._call(item, kind.removesuffix("_call"), bytes(arguments))
                if (
                    kind in ("web_search_call", "image_generation_call")
                    and item.word("status") == "completed"
                ):
                    log.end(call, Result(note="it ran on the model's server"))
            case "function_call_output" | "custom_tool_call_output" | "tool_search_output":
                if (id := item.word("call_id")) not in self._settled:
                    self._reply_is_open = False
                    output = item["output"].text("content") if item["output"] else item.content("output")
                    log.end(log.calls.get(id), _result(output))
            case "compaction" | "compaction_summary" | "context_compaction":
                log.say("notice", _COMPACTED)
            case _ if kind not in _BOOKKEEPING:
                log.skip_unknown(kind)

    def _user(self, item: Fields) -> None:
        log, parts, typed = self.log, item.parts("content"), []
        listed = item["internal_chat_message_metadata_passthrough"].items("content_item_kinds")
        kinds = [msgspec.json.decode(kind, type=str) for kind in listed] if len(listed) == len(parts) else []
        for index, part in enumerate(parts):
            if not kinds[index].startswith("user.") if kinds else _INJECTED.match(part):
                log.say("note", part)
                if folder := re.search(rb"(?:<cwd>|Current working directory: )([^<\n]+)", part):
                    log.workspace = log.workspace or folder[1].decode()
            elif not _IMAGE_TAG.fullmatch(part):
                typed.append(part)
        log.person(b"\n".join(typed))
        self._reply_is_open = False

    def _event(self, event: Fields) -> None:
        log, kind = self.log, event.word("type")
        match kind:
            case "token_count":
                self._count(event["info"])
            case "user_message":
                # The person typed it after all, though it looks like the program's own.
                if not log.is_subagent and log.last_step == Said("note", text := event.text("message")):
                    log.take_back_last_step()
                    log.person(text)
            case "item_completed":
                item = event["item"]
                if item.word("type") in ("CommandExecution", "FileChange"):
                    self._ran(item.word("id"), item)
            case "exec_command_end" | "patch_apply_end":
                self._ran(event.word("call_id"), event)
            case "turn_aborted":
                reason = event.text("reason")
                log.say("abort", INTERRUPTED if reason == b"interrupted" else reason or b"aborted")
                self._reply_is_open = False
            case "task_complete" | "turn_complete" | "error":
                log.say("abort", event.text("message") or event["error"].text("message"))
                self._reply_is_open = False
            case "thread_rolled_back":
                turns = wording.count(event.count("num_turns"), "turn")
                log.say("notice", f"the conversation was taken back by {turns}".encode())
            case "thread_name_updated":
                log.title = event.word("thread_name")
            case _ if kind not in _EVENTS_THAT_ADD_NOTHING:
                log.skip_unknown(kind)

    def _ran(self, id: str, run: Fields) -> None:
        """The end of a command or a patch. One that a script or the person started has no call of its own."""
        output = run.text("aggregated_output") or run.text("stdout") + run.text("stderr")
        status, code, time = run.word("status"), run.exit_code("exit_code"), run["duration"]
        if status == "declined":
            result = Result(output, "denied", note="it was rejected in Codex")
        else:
            # Codex gives -1 where the command has no code.
            code = None if code == -1 else code
            duration = time.count("secs") + time.count("nanos") / 1e9 if time else None
            failed = status == "failed" or ("success" in run and not run.is_true("success"))
            result = Result(output, "finished", code, duration, failed=failed and not code)
        call = self.log.calls.get(id)
        if call is None:
            call = self.log.call(None, _unlisted_call(id, run))
        elif call.result and not output:
            result.output = call.result.output
        self.log.end(call, result)
        self._reply_is_open = False
        if output:
            self._settled.add(id)

    def _call(self, item: Fields, tool: str, arguments: bytes) -> Call:
        call = call_of(
            item.word("call_id") or item.word("id") or f"call_{len(self.log.calls)}", tool, arguments
        )
        self._settled.discard(call.id)
        return self.log.call(self._current_reply(), call)

    def _current_reply(self) -> Reply:
        if not (self._reply and self._reply_is_open):
            self._reply, self._reply_is_open = self.log.reply(), True
            self._reply.usage, self._early_usage = self._early_usage, Usage()
        return self._reply

    def _count(self, info: Fields) -> None:
        """The running total is repeated until it grows, and starts anew or from a parent's in some logs."""
        total = _usage(info["total_token_usage"])
        if not info or total == self._total:
            return
        self._total = total
        if not self._responses:
            self._spend(_usage(info["last_token_usage"]))

    def _spend(self, usage: Usage) -> None:
        if self._reply:
            self._reply.usage, self._reply_is_open = _sum(self._reply.usage, usage), False
        else:
            self._early_usage = _sum(self._early_usage, usage)


def _unlisted_call(id: str, run: Fields) -> Call:
    if "command" in run:
        call = call_of(id, "shell", msgspec.json.encode({"command": run.raw["command"]}))
        call.cwd = unquote(cwd[7:]) if (cwd := run.word("cwd")).startswith("file://") else cwd
        call.purpose = "[run by the user]" * (run.word("source") == "user_shell")
        return call
    changes, lines = run["changes"], []
    for path in changes.raw:
        change = changes[path]
        lines += [b"%b %b" % (change.text("type"), path.encode())]
        lines += [change.text("unified_diff") or change.text("content")]
    return call_of(id, "apply_patch", b"\n".join(lines))


def _usage(usage: Fields) -> Usage:
    names = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
    return Usage(*map(usage.count, names))


def _sum(first: Usage, second: Usage) -> Usage:
    return Usage(*map(sum, zip(astuple(first), astuple(second), strict=True)))


def _result(output: bytes) -> Result:
    """From what the model was given: JSON in early versions, and later a few lines before the output."""
    if _REJECTED.match(output):
        return Result(output, "denied", note="it was rejected in Codex")
    if re.match(rb"(Wall time: [^\n]*\n)?aborted( by user|$)", output):
        return Result(output, "interrupted")
    result = Result(
        output, failed=bool(re.match(rb"Script failed\n|apply_patch verification failed", output))
    )
    if header := _HEADER.match(output):
        code = re.search(rb"(?:Exit code:|exited with code) (-?\d{1,10})\n", header[0])
        time = re.search(rb"Wall time: (\d{1,9}(?:\.\d+)?) seconds", header[0])
        result = Result(output[header.end() :], exit_code=int(code[1]) if code else None)
        if b"Process running" in header[0]:
            result.note = "it went on in the background"
        elif time:
            result.duration = float(time[1])
    elif output.startswith(b"{"):
        with suppress(*UNREADABLE):
            whole = Fields(output)
            if "exit_code" in (facts := whole["metadata"]) and "output" in whole:
                exit_code, seconds = facts.exit_code("exit_code"), facts.amount("duration_seconds")
                result = Result(whole.text("output"), "finished", exit_code, seconds)
    if result.exit_code == 124 and result.output.startswith(b"command timed out"):
        result.state, result.exit_code = "timed_out", None
    return result
