"""What the model is asked when its context runs out."""

from collections.abc import Sequence

from cockpit.agents.builtin.models.base import HistoryItem, ModelReply, ToolResult, UserText

SUMMARY_REQUEST = (
    "[Cockpit] The context is nearly full. Write a summary that you can go on from with nothing else: what "
    "the person asked for, in their words; what they denied or ruled out; what has been done and learnt, "
    "with file names; and what is left. Call no tool."
)
_LONGEST_RESULT = 2_000


def transcript(items: Sequence[HistoryItem], share: int) -> str:
    """A history that no longer fits as plain text, cut to one part in `share` of its length."""
    whole = sum(len(_words(item)) for item in items)
    lines = (
        _shortened(_words(i), _LONGEST_RESULT) if isinstance(i, ToolResult) else _words(i) for i in items
    )
    return _shortened("\n\n".join(lines), max(whole // share, 500))


def _words(item: HistoryItem) -> str:
    match item:
        case UserText():
            return f"Person: {item.text}"
        case ModelReply():
            return "\n".join(
                [f"You: {item.text}", *(f"You called {c.name}: {c.arguments}" for c in item.calls)]
            )
        case ToolResult():
            return "Result: " + "\n".join(part.text for part in item.parts)


def _shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return (
        f"{text[: most // 3]}\n[... {len(text) - most:,} characters left out ...]\n{text[most // 3 - most :]}"
    )
