"""Replies that end the turn without being an answer: an empty one, or a call that was written as text."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from cockpit.agents.builtin.models.base import ModelReply
from cockpit.agents.tools import ToolSpec

MOST_REMINDERS = 2
_THOUGHT = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)
_QUOTED = re.compile(r"(?<!`)`[^`\n]+`(?!`)")
_MARKUP = re.compile(
    r"<\W?(tool_calls?|tool_use|function_calls?|python_tag|tool_code)\b|<function=|<invoke name=|tool▁call"
    r"|\[TOOL_(CALLS|REQUEST)\]|```tool_(call|code)|\bto=functions\."
)
_ONLY_A_COMMAND = re.compile(
    r"```(bash|sh|shell)\n((?!```).)+```|(```\w*\s*)?\{\s*\"command\"\s*:.*", re.DOTALL
)


class NonAnswer(NamedTuple):
    cause: str
    """Completes "The model ..."."""
    reminder: str


_EMPTY = NonAnswer(
    "replied with nothing",
    "Your reply was empty. Call a tool to go on, or say what you did and what you did not.",
)
_CALL_AS_TEXT = NonAnswer(
    "wrote a tool call as text",
    "You wrote a tool call as text, so nothing ran. Make it as a real tool call. "
    "If you meant it as your answer, say it in words.",
)


def non_answer(reply: ModelReply, tools: Sequence[ToolSpec]) -> NonAnswer | None:
    if reply.calls or reply.stop != "done":
        return None
    if not (text := _THOUGHT.sub("", reply.text).strip()):
        return _EMPTY
    names = "|".join(re.escape(name) for name in ("bash", "shell", *(tool.name for tool in tools)))
    as_data = rf"""["'](name|tool|function|tool_name|action)["']\s*:\s*["'](functions\.)?({names})["']"""
    as_code = rf"""(?m:^)[\s\[]*({names})\s*(\(\s*(\w+\s*=|["'{{])|\{{\s*")|<({names})[\s>]"""
    # What stands in backticks inside a sentence is spoken of, and not meant to run.
    spoken = text.strip("`") if _QUOTED.fullmatch(text) else _QUOTED.sub("", text)
    is_call = _MARKUP.search(spoken) or re.search(as_code, spoken) or _ONLY_A_COMMAND.fullmatch(text)
    has_arguments = re.search(
        r"""["'](arguments|parameters|args|input|action_input|command)["']\s*:""", spoken
    )
    return _CALL_AS_TEXT if is_call or (has_arguments and re.search(as_data, spoken)) else None
