"""mini-swe-agent's trajectories: one JSON document, with the messages as the model saw them.

In version 1 a command is a fenced block and its result is the next user message. Version 2 lists both
under `extra`, whether the model wrote a fence or called a tool.
"""

import re

import msgspec

from cockpit.protocol.values import Usage
from cockpit.store.formats import json_bytes
from cockpit.store.formats.logs.conversation import (
    INTERRUPTED,
    REFUSED,
    UNREADABLE,
    Call,
    Conversation,
    Reply,
    Result,
)
from cockpit.store.formats.logs.fields import Fields
from cockpit.store.recording import BadRecording

BARE_LIST = re.compile(rb'\s*\[\s*\{\s*"(role|content)"')
"""The earliest trajectories are the messages alone."""

_DOCUMENT = re.compile(rb'\s*\{\s*"(info|messages|trajectory_format|instance_id)"')
_MARK = re.compile(rb'"mini_version"|"mini-swe-agent|<returncode>|(SUBMIT|MINI_SWE_AGENT)_FINAL_OUTPUT')
_FENCE = re.compile(rb"```(?:bash|mswea_bash_command)[ \t\r]*+\n(.*?)(\n```|\Z)", re.DOTALL)
_RETURN_CODE = re.compile(rb"<returncode>(-?\d{1,10})</returncode>\n?(<output>\n?)?")
_TIMED_OUT = re.compile(rb"The last command <command>.*</command> timed out", re.DOTALL)
_REJECTION = re.compile(rb"Commands? not executed\. (?:The user rejected [^:]*: )?")
_FIRST_MESSAGE = re.compile(rb'(?:\A\s*|"messages": )\[\r?(?P<indent>\n[ \t]+)\{')


def read(content: bytearray) -> Conversation | None:
    if not _MARK.search(content):
        return None
    is_bare = BARE_LIST.match(content) is not None
    json_bytes.replace_lone_surrogates(content)
    json_bytes.replace_non_numbers(content)
    log, is_cut = Conversation("mini-swe-agent"), False
    try:
        try:
            document = _document(content, is_bare)
        except msgspec.DecodeError as error:
            if not (is_bare or _DOCUMENT.match(content)):
                return None
            _close_at_the_cut(content, error, is_bare)
            document, is_cut = _document(content, is_bare), True
        if "messages" not in document or "steps" in document:
            return None
        messages, reader = document.items("messages"), _Reader(log, document["info"])
    except msgspec.DecodeError as error:
        raise BadRecording(f"it is not a trajectory as mini-swe-agent writes one: {error}") from None
    for number, message in enumerate(messages, 1):
        try:
            reader.read(Fields(message), is_last=number == len(messages) and not is_cut)
        except UNREADABLE:
            log.damaged += 1
            log.first_damage = log.first_damage or f"message {number:,}"
    log.cut_off = f"message {len(messages) + 1:,}" * is_cut
    return log


def _document(content: bytearray, is_bare: bool) -> Fields:
    if not is_bare:
        return Fields(content)
    document = Fields()
    document.raw["messages"] = msgspec.json.decode(content, type=msgspec.Raw)
    return document


def _close_at_the_cut(content: bytearray, error: msgspec.DecodeError, is_bare: bool) -> None:
    """Drops what follows the last whole message. The agent indents its file, which shows where that is."""
    if "truncated" not in str(error):
        raise BadRecording(json_bytes.syntax_fault(content, error))
    if not (first := _FIRST_MESSAGE.search(content)):
        raise BadRecording("its JSON is cut short")
    closing = first["indent"] + b"}"
    if (end := content.rfind(closing, first.end())) < 0:
        raise BadRecording("its JSON is cut short")
    content[end + len(closing) :] = b"]" if is_bare else b"]}"


class _Reader:
    def __init__(self, log: Conversation, info: Fields) -> None:
        config = info["config"]
        log.version, log.workspace = info.word("mini_version"), config["environment"].word("cwd")
        log.model = config["model"].word("model_name")
        log.reported_cost = info["model_stats"].amount("instance_cost")
        self._log = log
        self._template = config["agent"].text("instance_template")
        self._exit_status = info.word("exit_status")
        self._open: list[Call] = []
        """The last reply's calls that are not known to have run."""

    def read(self, message: Fields, *, is_last: bool) -> None:
        log, extra = self._log, message["extra"]
        response = message if message.word("object") == "response" else extra["response"]
        log.at = extra.time("timestamp") or message.time("timestamp") or response.time("created")
        match message.word("role") or message.word("type") or message.word("object"):
            case "system":
                log.say("note", message.content("content"))
            case "assistant" | "response":
                self._assistant(message, response)
            case "tool" | "function_call_output":
                call = log.calls.get(message.word("tool_call_id") or message.word("call_id"))
                self._observe(call, message.content("content") or message.content("output"), extra)
            case "user" if "raw_output" in extra:
                call = next((call for call in self._open if not call.result), None)
                self._observe(call, b"", extra)
            case "user" if is_last and self._exit_status and not log.is_empty:
                self._exit(self._exit_status, message.content("content"))
            case "user":
                if response:
                    # A reply in the wrong form is kept only here, and was paid for.
                    self._reply(response, extra).texts.append(extra.text("model_response"))
                self._user(message.content("content"), extra)
            case "exit":
                self._exit(extra.word("exit_status"), message.content("content"))
            case role:
                log.skip_unknown(role)

    def _reply(self, response: Fields, extra: Fields) -> Reply:
        usage = response["usage"]
        cached = (usage["prompt_tokens_details"] or usage["input_tokens_details"]).count("cached_tokens")
        read = usage.count("prompt_tokens") or usage.count("input_tokens")
        written = usage.count("completion_tokens") or usage.count("output_tokens")
        reply = self._log.reply(self._log.model or response.word("model"))
        # It logs 0 for a model whose price it does not know.
        reply.usage, reply.cost = (
            Usage(read, written, cached),
            extra.amount("cost") or usage.amount("cost") or None,
        )
        self._open = []
        return reply

    def _assistant(self, message: Fields, response: Fields) -> None:
        text, extra = message.content("content"), message["extra"]
        reply = self._reply(response, extra)
        reply.texts.append(text)
        # Version 1 keeps the thinking only in the provider's response.
        said = next(response.each("choices"), Fields())["message"]
        reply.thoughts.append(said.text("reasoning_content") or said.text("reasoning"))
        for item in message.each("output"):
            reply.thoughts += item.parts("summary")
            reply.texts += item.parts("content") if item.word("type") == "message" else []
        if "actions" in extra:
            self._propose_actions(reply, extra)
        elif len(fences := _FENCE.findall(text)) == 1 and fences[0][1]:
            self._propose(reply, "", fences[0][0].strip())

    def _propose_actions(self, reply: Reply | None, extra: Fields) -> None:
        for action in extra.each("actions"):
            self._propose(reply, action.word("tool_call_id"), action.text("command"))

    def _propose(self, reply: Reply | None, id: str, command: bytes) -> None:
        arguments = msgspec.json.encode({"command": command.decode()})
        call = Call(id or f"call_{len(self._log.calls)}", "bash", arguments, command)
        call.purpose = "" if reply else "[run by the user]"
        self._open.append(self._log.call(reply, call))

    def _user(self, text: bytes, extra: Fields) -> None:
        log = self._log
        if log.is_empty:
            self._task(text)
        elif "actions" in extra:
            self._open = []
            self._propose_actions(None, extra)
        elif rejection := _REJECTION.match(text):
            while self._open:
                self._end_next(Result(state="denied", note=REFUSED))
            if b"The user rejected" in rejection[0]:
                log.person(text[rejection.end() :])
        elif text.startswith(start := b"Interrupted by user: "):
            self._end_next(Result(state="interrupted", note=INTERRUPTED.decode()))
            log.say("abort", INTERRUPTED)
            log.person(text.removeprefix(start).removeprefix(b"Temporary interruption caught."))
        elif text.startswith(start := b"The user added a new task: "):
            self._end_next(Result(note="the log does not hold its output"))
            log.person(text.removeprefix(start))
        elif self._open and "interrupt_type" not in extra:
            self._observe(self._open[0], text, extra)
        else:
            log.say("note", text)

    def _task(self, prompt: bytes) -> None:
        """The person's words are what was filled into the template."""
        before, *rest = re.split(rb"\{\{\s*task\s*\}\}", self._template, maxsplit=1)
        after = re.split(rb"\{[{%#]", b"".join(rest), maxsplit=1)[0].rstrip()
        if rest and prompt.startswith(before) and (end := prompt.rfind(after)) > len(before):
            self._log.person(prompt[len(before) : end].strip())
            self._log.say("note", b"%b[the task]%b" % (before, prompt[end:]))
        else:
            self._log.person(prompt)

    def _observe(self, call: Call | None, shown: bytes, extra: Fields) -> None:
        output, trouble = extra.text("raw_output"), extra.word("exception_info")
        if trouble == "action was not executed":
            # It says so too of one that was refused, was interrupted or ended the run. What follows tells.
            self._log.end(call, Result(state="not_run"))
            return
        if extra.word("exception_type") == "TimeoutExpired" or _TIMED_OUT.match(shown):
            result = Result(output or shown * ("raw_output" not in extra), "timed_out")
        elif trouble:
            result = Result(output, note=trouble, failed=True)
        elif "raw_output" in extra:
            result = Result(output, exit_code=extra.exit_code("returncode"))
        elif code := _RETURN_CODE.match(shown):
            output = shown[code.end() :]
            result = Result(output.removesuffix(b"</output>") if code[2] else output, exit_code=int(code[1]))
        else:
            result = Result(shown)
        self._open = [other for other in self._open if other is not call]
        self._log.end(call, result)

    def _end_next(self, result: Result) -> None:
        self._log.end(self._open.pop(0) if self._open else None, result)

    def _exit(self, status: str, text: bytes) -> None:
        if status == "Submitted":
            self._end_next(Result(text))
            text = b""
        self._log.say("notice", b": ".join(filter(None, [f"it ended with {status}".encode(), text])))
