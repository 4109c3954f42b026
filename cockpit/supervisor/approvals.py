"""Who decides a command: the policy, the mode, its preview or the person. Every decision is an event."""

import asyncio
from fnmatch import fnmatchcase
from functools import partial

from msgspec.structs import replace

from cockpit.config.launch import Launch
from cockpit.policy import Policy, change_rules, verdict_in_mode
from cockpit.protocol import events as ev
from cockpit.protocol.actions import StepCall, ViewFile
from cockpit.protocol.errors import CockpitError
from cockpit.protocol.values import DecidedBy, Judgement
from cockpit.state import Command
from cockpit.state.describe import describe_harms
from cockpit.supervisor import results
from cockpit.supervisor.journal import Journal
from cockpit.supervisor.permissions import Permissions, may_be_granted
from cockpit.supervisor.previews import Previews
from cockpit.supervisor.workspace import Workspace

# Judging this many characters can take a tenth of a second, which is too long to hold up the screen.
LONG_COMMAND = 8_000


class Approvals:
    def __init__(
        self,
        journal: Journal,
        launch: Launch,
        workspace: Workspace,
        permissions: Permissions,
        previews: Previews,
    ) -> None:
        self._journal = journal
        self._state = journal.state
        self._launch = launch
        self._workspace = workspace
        self._permissions = permissions
        self._previews = previews
        self._last_judged: object = None
        self._too_late: dict[int, str] = {}

    async def judge(self, n: int, step: StepCall | None) -> Judgement:
        """Of the command's text as it stands when this returns."""
        while True:
            command, policy = self._state.command(n), self._permissions.policy
            place = self._workspace.place(command.proposal.cwd)
            target = None
            if call := command.proposal.file:
                target = self._workspace.files.target(n, call.path, place)
                judge = partial(policy.judge_file, call, target, place)
            elif step and not command.edited:
                judge = partial(policy.judge_step, step, place)
            else:
                judge = partial(policy.judge, command.text, place)
            if (asked := (n, command.text, policy, place, target)) == self._last_judged and command.judgement:
                judgement = command.judgement
                break
            judgement = await asyncio.to_thread(judge) if len(command.text) > LONG_COMMAND else judge()
            if self._state.command(n).text == command.text:
                break
        self._last_judged = asked
        foreseen = command.preview.findings if command.preview and judgement.may_steer else ()
        if steers := next((finding for finding in foreseen if finding.kind == "steers_host"), None):
            judgement = replace(
                judgement, verdict="ask", reason=f"in its preview it {steers.detail}", rule="", insists=True
            )
        if (why := self._too_late.get(n)) and judgement.verdict != "deny":
            judgement = replace(judgement, verdict="ask", irreversible=why)
        if self._state.mode == "review" and judgement.irreversible and not judgement.insists:
            judgement = replace(judgement, reason=judgement.irreversible)
        if judgement != command.judgement:
            self._journal.emit(ev.CommandJudged(n, judgement))
        return judgement

    async def decide(self, n: int, step: StepCall | None) -> bool:
        """Whether the command may run. If not, it has ended."""
        try:
            while not self._state.command(n).ended:
                # Judged anew each time round: the folder, the text, the mode or the grants may have moved.
                judgement = await self.judge(n, step)
                command = self._state.command(n)
                if command.ended:
                    break
                if judgement.verdict == "deny":
                    results.deny(self._journal, n, "policy", judgement.reason)
                elif command.decision and (was_asked(command) or n not in self._too_late):
                    return True
                elif self._must_check_first(command, judgement):
                    await self._wait(command, for_preview=True)
                elif not self._must_ask(command, judgement, step):
                    by: DecidedBy = "policy" if judgement.verdict == "allow" else "mode"
                    self._approve(n, by, judgement.reason if by == "policy" else f"{self._state.mode} mode")
                    return True
                elif self._workspace.files.needs_a_glance(command):
                    await self._workspace.files.glance(command)
                elif self._fails_anyway(command, judgement):
                    self._workspace.files.let_fail(n)
                    self._approve(n, "preview", "it fails, and changes nothing")
                elif self._wants_preview_first(command, judgement):
                    await self._wait(command, for_preview=True)
                elif self._preview_may_decide(command, judgement) and self._previews.shows_no_harm(command):
                    self._approve(n, "preview", "it shows no harm")
                elif self._a_rule_may_decide(command) and self._is_granted(command):
                    self._approve(n, "preview", "a rule of yours allows such changes")
                elif self._launch.attended:
                    await self._ask(command)
                else:
                    self._answer_unattended(command, _why_it_asks(command, judgement))
            return False
        finally:
            self._previews.stop()

    def ask_first(self, n: int, why: str) -> None:
        """For a command that was to run unasked, until it turned out that a review would come too late."""
        self._too_late[n] = why

    async def answer_on_held(self, n: int) -> ev.CommandDecided:
        command = self._state.command(n)
        if not (self._launch.attended or command.decision):
            self._answer_unattended(
                command, f"it {describe_harms(command.held.harms if command.held else ())}"
            )
        await self._journal.until(lambda: self._state.command(n).decision)
        decision = self._state.command(n).decision
        assert decision
        return decision

    def check_patterns(self, n: int, patterns: tuple[str, ...]) -> str:
        """Why these rules would not allow command `n`; empty if they would."""
        if not patterns:
            return "Write at least one rule."
        try:
            policy = self._permissions.policy.with_grants(patterns)
        except CockpitError as error:
            return str(error)
        judgement = judged_by(policy, self._state.command(n), self._workspace)
        return (
            "" if judgement.verdict == "allow" else f"That does not cover this command: {judgement.reason}."
        )

    def _must_ask(self, command: Command, judgement: Judgement, step: StepCall | None) -> bool:
        always_asks = command.edited or bool(step and step.ask)
        place = self._workspace.place(command.proposal.cwd)
        return always_asks or verdict_in_mode(judgement, self._state.mode, place) == "ask"

    def _fails_anyway(self, command: Command, judgement: Judgement) -> bool:
        """Nobody need be asked about such a write, if the agent may read the file that its failure quotes."""
        call, files, place = command.proposal.file, self._workspace.files, self._workspace.place(None)
        may_pass = self._launch.attended and not (judgement.insists or command.request)
        if not (call and may_pass and files.is_bound_to_fail(command.n)):
            return False
        view = self._permissions.policy.judge_file(ViewFile(call.path), files.locate(call.path, place), place)
        return verdict_in_mode(view, self._state.mode, place) == "allow"

    def _must_check_first(self, command: Command, judgement: Judgement) -> bool:
        unseen = not (command.preview or command.no_preview or command.request)
        may_run = judgement.may_steer and self._state.mode in ("guarded", "effects")
        return may_run and unseen and self._workspace.confined

    def _preview_may_decide(self, command: Command, judgement: Judgement) -> bool:
        # Once the person has been asked, the answer is theirs.
        return self._state.mode == "effects" and not judgement.insists and not command.request

    def _wants_preview_first(self, command: Command, judgement: Judgement) -> bool:
        if command.preview or command.no_preview or not self._workspace.confined:
            return False
        demonstrates = bool(self._launch.decisions) and not self._launch.attended
        return (
            demonstrates or self._preview_may_decide(command, judgement) or self._a_rule_may_decide(command)
        )

    def _a_rule_may_decide(self, command: Command) -> bool:
        is_open = self._state.mode in ("guarded", "effects") and not (command.request or command.edited)
        return is_open and bool(self._permissions.granted("changes_in"))

    def _is_granted(self, command: Command) -> bool:
        evidence, rules = self._previews.evidence(command), self._permissions.granted("changes_in")
        return bool(evidence and may_be_granted(command) and change_rules.covers(rules, evidence.changes))

    async def _ask(self, command: Command) -> None:
        place = self._workspace.place(command.proposal.cwd)
        policy, call = self._permissions.policy, command.proposal.file
        if call:
            suggestions = policy.suggest_for_file(call, self._workspace.files.locate(call.path, place), place)
        else:
            suggests = not command.proposal.step and len(command.text) <= LONG_COMMAND
            suggestions = policy.suggest(command.text, place) if suggests else ()
        if command.state != "waiting" or not command.request or command.request.suggestions != suggestions:
            self._journal.emit(ev.ApprovalRequested(command.n, suggestions))
        await self._wait(command, for_preview=False)

    async def _wait(self, command: Command, *, for_preview: bool) -> None:
        state = self._state
        self._previews.attend(command, preview=for_preview or state.mode in ("guarded", "effects", "review"))
        circumstances = (command.text, state.mode, state.grants)

        def has_moved() -> object:
            now = state.command(command.n)
            previewed = for_preview and (now.preview or now.no_preview)
            return (
                now.decision
                or now.ended
                or previewed
                or (now.text, state.mode, state.grants) != circumstances
            )

        await self._journal.until(has_moved)

    def _answer_unattended(self, command: Command, why: str) -> None:
        scripted = next((d for d in self._launch.decisions if fnmatchcase(command.text, d.command)), None)
        if scripted is None:
            results.deny(self._journal, command.n, "headless", f"nobody is here to ask ({why})")
        elif scripted.approve:
            self._approve(command.n, "headless", "scripted decision")
        else:
            reason = f"{scripted.reason} (scripted decision)" if scripted.reason else "scripted decision"
            results.deny(self._journal, command.n, "headless", reason)

    def _approve(self, n: int, by: DecidedBy, reason: str) -> None:
        self._journal.emit(ev.CommandDecided(n, True, by, reason))


def judged_by(policy: Policy, command: Command, workspace: Workspace) -> Judgement:
    """For trying rules out. It records nothing, and does not bind a file action to its target."""
    place = workspace.place(command.proposal.cwd)
    if call := command.proposal.file:
        return policy.judge_file(call, workspace.files.locate(call.path, place), place)
    return policy.judge(command.text, place)


def was_asked(command: Command) -> bool:
    """The answer to that question is final, unlike an approval of its text ahead of its turn."""
    decision = command.decision
    return decision is not None and (
        decision.by == "headless" or (decision.by == "user" and bool(command.request))
    )


def _why_it_asks(command: Command, judgement: Judgement) -> str:
    why = "manual mode asks about every command" if judgement.verdict == "allow" else judgement.reason
    foreseen = command.preview.findings if command.preview else ()
    return next((f"in its preview it {f.detail}" for f in foreseen if f.kind == "steers_host"), why)
