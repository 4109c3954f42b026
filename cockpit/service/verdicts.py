"""The verdict that a session would give a command, with no session and no sandbox."""

import os
from pathlib import Path

from msgspec.structs import replace

from cockpit.config import Settings
from cockpit.config.grants import load_grants
from cockpit.config.secrets import Secrets
from cockpit.policy import Place, Policy, check_tools, verdict_in_mode
from cockpit.policy.steering import Steering
from cockpit.protocol.values import Judgement
from cockpit.workspace.sandbox.environment import WORKSPACE
from cockpit.workspace.sandbox.filesystem import home_beside
from cockpit.workspace.sandbox.git.steering import GitSteering
from cockpit.workspace.sandbox.guards import look_over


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
        names = (settings.workspace, typed_workspace, WORKSPACE)
        confined = settings.sandbox != "host"
        home = os.path.realpath(os.path.expanduser("~"))
        workspace = Path(settings.workspace)
        git = GitSteering(workspace)
        secrets, steering = Secrets(settings.hide), Steering()
        # No session would start in the home folder or above it, and a search of those takes long.
        if workspace.is_dir() and (
            settings.allow_broad_workspace or not Path(home).is_relative_to(workspace)
        ):
            secrets, repositories = look_over(workspace, settings.hide)
            steering = git.look(repositories)
        self.trouble = git.trouble
        its_home = str(home_beside(workspace)) if confined else home
        self._place = Place(tuple(dict.fromkeys(names)), names[0], its_home, confined, secrets, steering)

    def judge(self, command: str) -> Judgement:
        judgement = self._policy.judge(command, self._place)
        verdict = verdict_in_mode(judgement, self._mode)
        if verdict == judgement.verdict:
            return judgement
        return replace(judgement, verdict=verdict, reason=f"{judgement.reason}, but the mode is {self._mode}")
