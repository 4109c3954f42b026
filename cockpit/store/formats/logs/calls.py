"""A tool call as a person reads it: a shell's command, a file's edit, or else its name and arguments."""

import re
import shlex

import msgspec

from cockpit.store.formats.logs.conversation import UNREADABLE, Call
from cockpit.store.formats.logs.fields import Fields

_SHELLS = {"bash", "powershell", "shell", "shell_command", "local_shell", "exec_command", "container.exec"}


def call_of(id: str, tool: str, arguments: bytes) -> Call:
    """`arguments` is JSON, or free text such as a patch."""
    try:
        fields = Fields(arguments)
        command = _shell_command(fields) if tool.lower() in _SHELLS else b""
        if command:
            purpose = fields.word("description") or fields.word("justification")
            return Call(id, tool, arguments, command, purpose, fields.word("workdir"))
        details = fields.text("input") if tool == "apply_patch" else _details(fields)
    except UNREADABLE:
        details = arguments
    return Call(id, tool, arguments, b" ".join(filter(None, [tool.encode(), details])))


def _shell_command(arguments: Fields) -> bytes:
    name = "cmd" if "cmd" in arguments else "command"
    if not arguments.is_list(name):
        return arguments.text(name)
    match msgspec.json.decode(arguments.raw[name], type=list[str]):
        case [shell, "-c" | "-lc", script] if re.fullmatch(r"(/(usr/)?bin/)?(ba|z)?sh", shell):
            return script.encode()
        case ["apply_patch", patch]:
            return f"apply_patch {patch}".encode()
        case words:
            return shlex.join(words).encode()


def _details(arguments: Fields) -> bytes:
    path, edits, shown = arguments.text("file_path"), [], {"file_path"}
    if path:
        shown |= {"edits", "old_string", "new_string", "content"}
        if not arguments.is_true("replace_all"):
            shown.add("replace_all")
        for edit in (arguments, *arguments.each("edits")):
            new = edit.text("new_string") or edit.text("content")
            edits += [_marked(b"-", edit.text("old_string")), _marked(b"+", new)]
    rest = {name: value for name, value in arguments.raw.items() if name not in shown}
    head = b" ".join(filter(None, [path, msgspec.json.encode(rest) if rest else b""]))
    return b"\n".join(filter(None, [head, *edits]))


def _marked(sign: bytes, text: bytes) -> bytes:
    return text and sign + text.removesuffix(b"\n").replace(b"\n", b"\n" + sign)
