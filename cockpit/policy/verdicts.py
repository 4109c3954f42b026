"""Applies rules to a command's parts. The strictest verdict wins."""

import posixpath
import re
import tomllib
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.resources import files
from typing import Literal

import msgspec
from msgspec.structs import replace

from cockpit.config.schema import nearest
from cockpit.config.settings import Rule
from cockpit.policy.denials import overwriting
from cockpit.policy.files import FileTarget, lookalikes, parts_of, sources_of_text
from cockpit.policy.interpreter import follow
from cockpit.policy.irreversible import why_irreversible
from cockpit.policy.paths import Paths
from cockpit.policy.patterns import Pattern, pattern_for, wide_pattern_for
from cockpit.policy.programs import deniable_programs
from cockpit.policy.syntax import MAX_BYTES, OverLimit, Snippet, TooIntricate
from cockpit.policy.values import EXAMPLE_PLACE, Part, Place, shown
from cockpit.protocol.actions import FileCall, StepCall
from cockpit.protocol.errors import UsageError
from cockpit.protocol.values import Judgement, Mode, Verdict

PROFILES = ("coding", "diagnostic", "files", "deployment")
MAX_SUGGESTIONS = 8
_STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
_PLACES_FILES = re.compile(
    r"(?:cp|mv|ln|install|rsync|tar|unzip|cpio|patch|tee|sed|git (?:apply|am|mv)|\S+ husky|husky"
    r"|(?:pre-commit|prek|lefthook) install) "
)
"""They are quick, and write wherever their input says."""
_READ = Judgement("allow", "it only reads", read_only=True)
_Judged = list[tuple[Part, Judgement]]


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    default: Literal["ask", "deny"] = "ask"
    readable: tuple[str, ...] = ()
    """Folders outside the workspace that reads may open, where nothing confines them."""
    listable: tuple[str, ...] = ()
    """Likewise, but only for names and sizes."""
    rules: tuple[Rule, ...] = ()


@cache
def load_profile(name: str) -> Profile:
    if name not in PROFILES:
        near = nearest(name, PROFILES)
        fix = f"did you mean {near}?" if near else f"choose from {', '.join(PROFILES)}"
        raise UsageError(f"there is no profile {name!r}; {fix}")
    text = files("cockpit.policy").joinpath("profiles.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text)[name], Profile)


class Policy:
    def __init__(
        self,
        rules: Sequence[Rule] = (),
        *,
        profile: str = "coding",
        default: Literal["ask", "deny"] | None = None,
    ) -> None:
        self._profile_name, self._profile, self._own = profile, load_profile(profile), tuple(rules)
        check_rules(rules)
        self._default = default or self._profile.default
        self._rules = [(rule, Pattern(rule.command)) for rule in (*rules, *self._profile.rules)]

    def with_grants(self, patterns: Sequence[str]) -> "Policy":
        grants = [Rule("allow", pattern, "you allowed it") for pattern in patterns]
        return Policy([*self._own, *grants], profile=self._profile_name, default=self._default)

    def judge(self, command: str, place: Place) -> Judgement:
        """Never raises."""
        return self._strictest(self._judged(command, place), command, place)

    def judge_file(self, call: FileCall, target: FileTarget, place: Place) -> Judgement:
        judgement = self._strictest(self._judged_file(call, target, place), "", place)
        return replace(judgement, may_steer=False)

    def _strictest(self, judged: _Judged, command: str, place: Place) -> Judgement:
        if not judged:
            return _READ
        part, judgement = max(judged, key=lambda pair: _risk(*pair))
        if judgement.verdict == "allow" and not judgement.read_only:
            judgement = _minding_the_host(judgement, [part for part, _ in judged], command, place)
        if judgement.verdict == "ask":
            reasons = (why_irreversible(part) for part, each in judged if each.verdict == "ask")
            judgement = replace(judgement, irreversible=next(filter(None, reasons), ""))
        return _located(judgement, part.source, command)

    def suggest(
        self, command: str, place: Place, *, wide: bool = False, writes: bool = False
    ) -> tuple[str, ...]:
        """Patterns that together would allow a command; none if that cannot honestly be done.

        `wide` ones name only each program and its subcommand. With `writes` they are for `covers`.
        """
        judged, pattern = self._judged(command, place), wide_pattern_for if wide else pattern_for
        if not writes:
            return self._suggest(judged, pattern)
        patterns = tuple(dict.fromkeys(pattern(part) for part, each in judged if not each.read_only))
        return patterns if all(patterns) and len(patterns) <= MAX_SUGGESTIONS else ()

    def covers(self, patterns: Sequence[str], command: str, place: Place) -> bool:
        """Whether these patterns alone account for every part that may write."""
        check_rules([Rule("allow", pattern) for pattern in patterns])
        writing = [part for part, judgement in self._judged(command, place) if not judgement.read_only]
        return bool(writing) and all(any(Pattern(p).covers(part) for p in patterns) for part in writing)

    def suggest_for_file(self, call: FileCall, target: FileTarget, place: Place) -> tuple[str, ...]:
        return self._suggest(self._judged_file(call, target, place), pattern_for)

    def _suggest(self, judged: _Judged, make: Callable[[Part], str]) -> tuple[str, ...]:
        asking = [part for part, judgement in judged if judgement.verdict != "allow"]
        patterns = list(dict.fromkeys(map(make, asking)))
        if not all(patterns) or len(patterns) > MAX_SUGGESTIONS or not self._would_allow(patterns, asking):
            return ()
        # The rule for `sudo make` covers that `make` already, and a second would cover a plain one too.
        for pattern in patterns[::-1]:
            if self._would_allow(others := [each for each in patterns if each != pattern], asking):
                patterns = others
        return tuple(patterns)

    def _would_allow(self, patterns: list[str], parts: list[Part]) -> bool:
        try:
            policy = self.with_grants(patterns)
        except UsageError:
            return False
        return all(policy._decide(part).verdict == "allow" for part in parts)

    def judge_step(self, call: StepCall, place: Place) -> Judgement:
        """A declared step is the user's own command, so the default does not apply to it."""
        policy = Policy(self._own, profile=self._profile_name, default="ask")
        if (judgement := policy.judge(call.command, place)).verdict == "deny":
            return judgement
        if call.ask:
            judgement = Judgement("ask", f"the step {call.step} always asks", insists=True)
        elif call.template and self._trespasses(call.command, place) > self._trespasses(call.template, place):
            reason = "a parameter leads to a secret, or outside the workspace"
            judgement = Judgement("ask", reason, insists=True)
        else:
            judgement = Judgement("allow", f"{call.step} is a declared step")
        return replace(judgement, part=call.command, span=(0, len(call.command)))

    def _trespasses(self, command: str, place: Place) -> int:
        return sum(bool(part.secret) + bool(part.out_of_bounds) for part, _ in self._judged(command, place))

    def _judged(self, command: str, place: Place) -> _Judged:
        parts = _parts(command, Paths(place, self._profile.readable, self._profile.listable))
        return [(part, self._decide(part)) for part in parts]

    def _judged_file(self, call: FileCall, target: FileTarget, place: Place) -> _Judged:
        paths = Paths(place, self._profile.readable, self._profile.listable)
        read = partial(_parts, paths=paths)
        judged = [(part, self._decide(part)) for part in parts_of(call, target, paths, read)]
        sources = [(part, self._decide(part)) for part in sources_of_text(call, target, paths, read)]
        judged += sorted(sources, key=lambda pair: _risk(*pair))[:1]
        # A rule against `sed` or `tail` as such says nothing of this file.
        any_file = lookalikes(call, f"{place.workspace_paths[0]}/\ufffd", paths)
        for part in (lookalikes(call, path, paths) for path in target.paths):
            found = (self._by_rule(verdict, part, but_not=any_file) for verdict in ("deny", "ask"))
            judged += [(part, judgement) for judgement in found if judgement]
        return judged

    def _decide(self, part: Part) -> Judgement:
        if part.denial:
            return Judgement("deny", part.denial)
        if denied := self._by_rule("deny", part):
            return denied
        objection = part.concern
        if part.secret:
            objection = f"it touches a secret: {shown(part.reaches or part.secret)}"
        elif part.out_of_bounds and not objection:
            objection = f"{shown(part.out_of_bounds)} is outside the workspace"
        if asked := self._by_rule("ask", part):
            return asked
        allowed = self._by_rule("allow", part)
        if self._default == "deny" and not allowed and (objection or not part.plumbing):
            return Judgement("deny", f"no allow rule covers it{f', and {objection}' if objection else ''}")
        if not objection:
            return _READ
        if part.steers and not (allowed and _spells_out(allowed.rule, part.steers[0])):
            steers = f"it changes {shown(part.steers[0])}: {part.steers[1]}"
            return Judgement("ask", objection if part.secret else steers, insists=bool(part.secret))
        return allowed or Judgement("ask", objection, insists=bool(part.secret or part.unread))

    def _by_rule(self, verdict: Verdict, part: Part, but_not: Part | None = None) -> Judgement | None:
        for rule, pattern in self._rules:
            if rule.verdict == verdict and _matches(rule, pattern, part):
                if but_not and pattern.catches(but_not):
                    continue
                reason = rule.reason or f"a rule says {verdict}: {rule.command}"
                return Judgement(verdict, reason, rule=rule.command, insists=verdict == "ask")
        return None


def _spells_out(rule: str, path: str) -> bool:
    pattern = Pattern(rule)
    exact = pattern.exact and not any(re.search(r"[*?]", word) for word in pattern.words)
    return exact or path in map(posixpath.normpath, pattern.words)


def _minding_the_host(judgement: Judgement, parts: list[Part], command: str, place: Place) -> Judgement:
    """For a command that rules allow, whose words may not say which files it writes."""
    unsure = [part for part in parts if part.concern and not part.steers]
    places_files = any(
        _PLACES_FILES.match(" ".join(words[:3]) + " ") for part in unsure for words in part.spellings
    )
    may_steer = bool(unsure) and (places_files or place.steering.is_mentioned_in(command))
    return replace(judgement, may_steer=may_steer, steers_by_rule=any(part.steers for part in parts))


def _matches(rule: Rule, pattern: Pattern, part: Part) -> bool:
    if rule.workspace_only and part.outside:
        return False
    return pattern.covers(part) if rule.verdict == "allow" else pattern.catches(part)


def _parts(command: str, paths: Paths) -> list[Part]:
    whole = Snippet(command, 0, len(command))
    parts: list[Part] = []
    try:
        if len(command.encode(errors="replace")) > MAX_BYTES:
            raise OverLimit(f"the command is over {MAX_BYTES // 1024**2} MB; write large files in pieces")
        if "\0" in command:
            raise OverLimit("the command has a NUL character, which no shell can take")
        follow(command, paths, parts)
    except OverLimit as limit:
        return [Part(whole, denial=str(limit))]
    except TooIntricate:
        parts.append(_unread(whole, "it has too many parts to follow"))
    except Exception as error:  # A fault here must neither end the session nor let the command through.
        parts.append(_unread(whole, f"it could not be checked ({type(error).__name__})"))
    return parts


def _unread(source: Snippet, why: str) -> Part:
    """It asks, but `auto` mode would run it, so it is refused if its words could add up to a denial."""
    paths = set(re.findall(r"[\w./+-]+", re.sub(r"\\\n|['\"\\]", "", source.text)))
    words = frozenset(word for path in paths for word in (path.rpartition("/")[2], path.partition(".")[0]))
    risky = [
        *(words & deniable_programs()),
        *(path for path in paths if path[0] == "/" and overwriting(path)),
    ]
    if "-delete" in words:
        risky.append("-delete")
    denial = f"{why}, and it mentions {shown(min(risky))}; split it up" if risky else ""
    return Part(source, concern=why, denial=denial, unread=words)


def _risk(part: Part, judgement: Judgement) -> tuple[int, bool, bool, bool, bool]:
    return (
        _STRICTNESS[judgement.verdict],
        judgement.insists,
        part.destroys,
        not judgement.read_only,
        not part.plumbing,
    )


def _located(judgement: Judgement, source: Snippet, command: str) -> Judgement:
    start = command.find(source.text, source.start, source.end)
    start, end = (start, start + len(source.text)) if start >= 0 else (source.start, source.end)
    end = min(end, start + 2000)
    return replace(judgement, part=command[start:end], span=(start, end))


def verdict_in_mode(judgement: Judgement, mode: Mode, place: Place) -> Verdict:
    if judgement.verdict == "deny":
        return "deny"
    if mode == "review" and place.confined:
        return "ask" if judgement.insists or judgement.irreversible else "allow"
    return "ask" if mode == "manual" else "allow" if mode == "auto" else judgement.verdict


def check_rules(rules: Sequence[Rule]) -> None:
    """Raises UsageError for a bad pattern, or an example that says otherwise than its rule."""
    for rule in rules:
        try:
            pattern = Pattern(rule.command)
        except ValueError as error:
            raise UsageError(f"the rule {rule.command!r} is not a valid pattern: {error}") from None
        for examples, expected in ((rule.examples, True), (rule.counter_examples, False)):
            for example in examples:
                parts = _parts(example, Paths(EXAMPLE_PLACE))
                if any(_matches(rule, pattern, part) for part in parts) != expected:
                    fault = "does not match its example" if expected else "matches its counter-example"
                    raise UsageError(f"the rule {rule.command!r} {fault} {example!r}; change one of them")
