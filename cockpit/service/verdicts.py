"""The verdict that a session would give a command, with no session and no sandbox."""

from msgspec.structs import replace

from cockpit.config import Settings
from cockpit.config.grants import load_grants
from cockpit.policy import Policy, check_tools, verdict_in_mode
from cockpit.protocol.values import Judgement
from cockpit.workspace.sandbox import foresee_place


def policy_for(settings: Settings) -> Policy:
    check_tools(settings.tools)
    policy = Policy(settings.rules, profile=settings.profile, default=settings.default)
    grants = load_grants(settings.workspace)
    return policy.with_grants([grant.pattern for grant in grants if grant.kind == "command"])


class Verdicts:
    def __init__(self, settings: Settings, typed_workspace: str) -> None:
        """Blocks while it looks the workspace over."""
        self.where = settings, typed_workspace
        self._policy, self._mode = policy_for(settings), settings.mode
        self._place, self.trouble = foresee_place(settings, typed_workspace)

    def judge(self, command: str) -> Judgement:
        judgement = self._policy.judge(command, self._place)
        verdict = verdict_in_mode(judgement, self._mode, self._place)
        if self._mode == "review" and judgement.irreversible and not judgement.insists:
            return replace(judgement, reason=judgement.irreversible)
        if verdict == judgement.verdict:
            return judgement
        return replace(judgement, verdict=verdict, reason=f"{judgement.reason}, but the mode is {self._mode}")
