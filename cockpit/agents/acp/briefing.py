"""What Cockpit tells an outside agent, beside the person's own words."""

from pathlib import Path

from cockpit.agents.acp.recipes import SERVER
from cockpit.agents.builtin.prompt import INSTRUCTION_FILES, build_prompt, read_instructions
from cockpit.config.settings import Settings
from cockpit.protocol.values import SandboxInfo
from cockpit.state import Command, SessionState

_OWN_TOOLS = (
    f"Only the tools of the MCP server `{SERVER}` reach the project. Your own process sees an empty stand-in "
    "for it, so disregard what else you are told of its files or of git, and use no other tool to read, "
    "edit or run."
)
_LONGEST_RECAP, _LONGEST_MESSAGE = 60_000, 4_000


def briefing(settings: Settings, sandbox: SandboxInfo) -> str:
    return f"{build_prompt(settings, sandbox, '').system}\n\n{_OWN_TOOLS}"


def stub_of(workspace: Path) -> tuple[dict[str, str], list[str]]:
    """The project's instruction files, and what kept any from being read."""
    found = {name: read_instructions(workspace, name) for name in INSTRUCTION_FILES}
    stub = {name: text for name, (text, _) in found.items() if text}
    if "AGENTS.md" in stub:
        stub.setdefault("CLAUDE.md", stub["AGENTS.md"])
    return stub, [trouble for _, trouble in found.values() if trouble]


def unanswered(state: SessionState) -> list[str]:
    """The messages that were given to an earlier process, which may have ended before it saved them."""
    latest = state.messages[_answered(state) :]
    return [message.in_full for message in latest if message.role == "user" and message.status == "done"]


def recap(state: SessionState) -> str:
    """For an agent that cannot take up its own session, as in a fork. Empty if it never spoke."""
    parts = []
    for message in state.messages[: _answered(state)]:
        if message.text and message.role != "cockpit" and message.status not in ("pending", "withdrawn"):
            parts.append(
                f"{'Person' if message.role == 'user' else 'You'}: {message.text[:_LONGEST_MESSAGE]}"
            )
        parts += (_outcome(state.command(n)) for n in message.commands)
    story = "\n".join(parts)
    if len(story) > _LONGEST_RECAP:
        story = f"{story[: _LONGEST_RECAP // 4]}\n[... left out ...]\n{story[-_LONGEST_RECAP * 3 // 4 :]}"
    return (
        story
        and f"[Cockpit] You are taking over this session. So far, without the commands' output:\n{story}"
    )


def _outcome(command: Command) -> str:
    ended = command.ended
    how = f"exit code {ended.exit_code}" if ended and ended.state == "finished" else command.state
    facts = (how.replace("_", " "), ended.note if ended else "", "undone since" * command.undone)
    whose = "The person's command" if command.proposal.by_person else "Your call"
    return f"{whose} `{command.text[:300]}`: {', '.join(filter(None, facts))}"


def _answered(state: SessionState) -> int:
    """How many messages there are, up to the agent's last."""
    return max((i for i, message in enumerate(state.messages, 1) if message.role == "agent"), default=0)
