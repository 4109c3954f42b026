"""Claude Code's session files: a record a line, with each block of a reply in a record of its own."""

import re

import msgspec

from cockpit.protocol.values import Stop, Usage
from cockpit.store.formats.logs.calls import call_of
from cockpit.store.formats.logs.conversation import INTERRUPTED, REFUSED, Conversation, Reply, Result
from cockpit.store.formats.logs.fields import Fields

_BOOKKEEPING = {
    "agent-color",
    "agent-name",
    "agent-setting",
    "api-request",
    "api-request-blob",
    "api-request-route",
    "api-request-shape",
    "atis-latch",
    "attribution-snapshot",
    "call-started",
    "file-history-snapshot",
    "last-prompt",
    "mode",
    "permission-mode",
    "pr-link",
    "progress",
    "queue-operation",
    "tag",
    "tools-used",
    "worktree-state",
}
_STOPS: dict[str, Stop] = {"max_tokens": "cut_off", "refusal": "refusal"}
_INJECTED = re.compile(
    rb"\s*(<(system-reminder|local-command-\w+|bash-std\w+|ide_\w+|task-notification|[\w-]+-hook"
    rb"|(teammate|agent)-message)\b|Another Claude session sent a message|Caveat: The messages below were)"
)
_INTERRUPTION = b"[Request interrupted by user"
_NOT_PERMITTED = re.compile(
    rb"(<tool_use_error>)?(Permission (to use|for this)[^\n]* denied|Claude requested permissions? to"
    rb"|The user doesn't want to take this action|This command requires approval|PreToolUse:\S+ hook)"
)
_ASIDE = "[subagent] "


def reader_for(record: Fields) -> "Reader | None":
    kind = record.word("type")
    is_message = kind in ("user", "assistant") and "content" in record["message"]
    has_mark = any(name in record for name in ("sessionId", "leafUuid", "isSnapshotUpdate"))
    return Reader() if is_message or (kind and has_mark) else None


class Reader:
    def __init__(self) -> None:
        self.log = Conversation("Claude Code")
        self._seen: set[str] = set()
        self._replies: dict[str, Reply] = {}
        self._summaries: dict[str, str] = {}
        self._named_by_user = False

    def read(self, record: Fields) -> None:
        log, kind = self.log, record.word("type")
        if uuid := record.word("uuid"):
            # A resume can write earlier records again.
            if uuid in self._seen:
                return
            self._seen.add(uuid)
            log.title = log.title or self._summaries.get(uuid, "")
        log.at = record.time("timestamp")
        log.workspace = log.workspace or record.word("cwd")
        log.branch = log.branch or _branch(record)
        log.version = log.version or record.word("version")
        if log.is_empty and kind in ("user", "assistant"):
            log.is_subagent = record.is_true("isSidechain")
        # Early versions keep a subagent's records among those of its parent.
        aside = record.is_true("isSidechain") and not log.is_subagent
        match kind:
            case "user":
                self._user(record, aside)
            case "assistant":
                self._assistant(record, _ASIDE * aside)
            case "system":
                self._system(record)
            case "attachment":
                # What was typed while the agent worked. The others are context that the program adds.
                if (attached := record["attachment"]).word("type") == "queued_command":
                    injected = (
                        aside or _is_injected(attached) or attached.word("commandMode") == "task-notification"
                    )
                    self._words(attached.parts("prompt"), injected)
            case "cost-state":
                log.reported_cost = record.amount("totalCostUSD")
            case "summary" | "ai-title" | "custom-title":
                self._name(kind, record)
            case _ if kind not in _BOOKKEEPING:
                log.skip_unknown(kind)

    def _name(self, kind: str, record: Fields) -> None:
        if kind == "custom-title":
            self.log.title, self._named_by_user = record.word("customTitle"), True
        elif kind == "ai-title" and not self._named_by_user:
            self.log.title = record.word("aiTitle")
        elif kind == "summary":
            # It may be of another session: it is this one's if the record that it names is here.
            leaf, summary = record.word("leafUuid"), record.word("summary")
            self._summaries[leaf] = summary
            self.log.title = self.log.title or summary * (leaf in self._seen)

    def _system(self, record: Fields) -> None:
        if record.word("subtype") == "api_error":
            self.log.say("notice", b"a request to the model failed")
        else:
            self.log.say("notice", record.content("content"))

    def _user(self, record: Fields, aside: bool) -> None:
        message, parts = _message(record), []
        if not message.is_list("content"):
            parts = message.parts("content")
        else:
            for block in message.each("content"):
                if block.word("type") != "tool_result":
                    parts.append(block.as_text())
                    continue
                call = self.log.calls.get(block.word("tool_use_id"))
                is_shell = call is not None and call.tool in ("Bash", "PowerShell")
                result = _result(block, record, is_shell)
                self.log.end(None if call and call.result else call, result)
        self._words(parts, aside or _is_injected(record))

    def _words(self, parts: list[bytes], injected: bool) -> None:
        typed = []
        for part in parts:
            if part.startswith(_INTERRUPTION):
                self.log.say("abort", INTERRUPTED)
            elif injected or _INJECTED.match(part):
                self.log.say("note", part)
            else:
                typed.append(_as_typed(part))
        self.log.person(b"\n".join(typed))

    def _assistant(self, record: Fields, mark: str) -> None:
        log, message = self.log, _message(record)
        if message.word("model") == "<synthetic>":
            # The program's own words, such as an error, in the model's place.
            log.say("abort" if record.is_true("isApiErrorMessage") else "notice", message.content("content"))
            return
        usage, id = _usage(message["usage"]), message.word("id")
        blocks = list(message.each("content")) if message.is_list("content") else []
        text = b"" if message.is_list("content") else message.text("content")
        reply = (id and self._replies.get(id)) or log.reply(message.word("model"))
        self._replies[id] = reply
        # Each block repeats the reply's usage, with the output as far as it had come.
        reply.usage = max(usage, reply.usage, key=lambda each: (each.output_tokens, each.input_tokens))
        reply.cost = record.amount("costUSD") or reply.cost
        reply.stop = _STOPS.get(message.word("stop_reason"), reply.stop)
        reply.texts.append(text)
        for block in blocks:
            match block.word("type"):
                case "thinking" | "redacted_thinking":
                    reply.thoughts.append(block.text("thinking"))
                case "tool_use":
                    arguments = bytes(block.raw.get("input", b"{}"))
                    call = log.call(reply, call_of(block.word("id"), block.word("name"), arguments))
                    call.purpose = (mark + call.purpose).strip()
                case _:
                    reply.texts.append(mark.encode() + block.as_text())


def _message(record: Fields) -> Fields:
    if "content" not in (message := record["message"]):
        raise msgspec.ValidationError("a message has no content")
    return message


def _branch(record: Fields) -> str:
    """It logs HEAD when there is none, even outside git."""
    return "" if (branch := record.word("gitBranch")) == "HEAD" else branch


def _is_injected(record: Fields) -> bool:
    origin = record["origin"].word("kind")
    return record.is_true("isMeta") or record.is_true("isCompactSummary") or origin not in ("", "human")


def _as_typed(text: bytes) -> bytes:
    """A slash command or a `!` command is stored in tags."""

    def inside(tag: bytes) -> bytes:
        return text.partition(b"<%b>" % tag)[2].partition(b"</%b>" % tag)[0]

    if text.startswith(b"<bash-input>"):
        return b"!" + inside(b"bash-input")
    if text.startswith((b"<command-name>", b"<command-message>")) and (name := inside(b"command-name")):
        return b"%b %b" % (name, inside(b"command-args")) if inside(b"command-args") else name
    return text


def _usage(usage: Fields) -> Usage:
    read, written = usage.count("cache_read_input_tokens"), usage.count("cache_creation_input_tokens")
    return Usage(usage.count("input_tokens") + read + written, usage.count("output_tokens"), read, written)


def _result(block: Fields, record: Fields, is_shell: bool) -> Result:
    """Only a failure has an exit code: some codes other than 0, such as grep's 1, are logged as success."""
    output, details = block.content("content"), record["toolUseResult"]
    if details.is_true("interrupted"):
        return Result(output, "interrupted")
    if not block.is_true("is_error"):
        if is_shell and "persistedOutputPath" in details and "stdout" in details:
            # The model got only a preview.
            output = b"\n".join(filter(None, [details.text("stdout"), details.text("stderr")]))
            return Result(output, note="the log holds only the start of its output")
        if "backgroundTaskId" in details:
            return Result(output, note="it went on in the background")
        return Result(output, note=details.word("returnCodeInterpretation"))
    if output.startswith(b"The user doesn't want to proceed"):
        return Result(output, "denied", note=REFUSED)
    if _NOT_PERMITTED.match(output) or record["permissionDecision"].word("decision") == "reject":
        return Result(output, "denied", note="Claude Code did not permit it")
    code = re.match(rb"Exit code (-?\d{1,10})(?:\n|$)", output) if is_shell else None
    output = output[code.end() :] if code else output
    if output.startswith((_INTERRUPTION, b"Interrupted by user")):
        return Result(output, "interrupted", note=INTERRUPTED.decode())
    if is_shell and output.startswith(b"Command timed out"):
        return Result(output, "timed_out")
    return Result(output, exit_code=int(code[1])) if code else Result(output, failed=True)
