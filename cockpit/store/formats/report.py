"""A session as one HTML page for a reviewer. It has no script, and loads and links to nothing else."""

import html
from collections import deque
from collections.abc import Iterable, Iterator
from importlib.resources import files

from markdown_it import MarkdownIt

from cockpit.protocol.values import Change, Evidence
from cockpit.state import Command, Message, describe_folded, fold_changes, wording
from cockpit.state.describe import describe_harms
from cockpit.store.formats import story
from cockpit.store.transcript import Transcript
from cockpit.text import visible

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_OUTPUT_HEAD = 1024**2
_OUTPUT_TAIL = 128 * 1024
_SHORT_OUTPUT = 12
_LONG_MESSAGE = 24
_MOST_LISTED = 200
_DIFF_LINES = {"+": "added", "-": "removed", "@": "hunk"}

_prose = (
    MarkdownIt("commonmark", {"html": False, "breaks": True})
    .enable(["table", "strikethrough"])
    .disable(["link", "image", "autolink", "reference"])
)


def write(transcript: Transcript) -> Iterator[str]:
    title = _text(transcript.state.title or "Untitled session")
    figures = "".join(
        f'<div class="{_figure_tone(label, value)}"><dt>{label}</dt><dd>{_text(value)}</dd></div>'
        for label, value in story.session_figures(transcript)
    )
    yield f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{files(__package__).joinpath("report.css").read_text("utf-8")}</style>
</head>
<body>
<header>
<p class="kicker">Cockpit session report</p>
<h1>{title}</h1>
<dl class="figures">{figures}</dl>
{_facts(story.session_facts(transcript))}
</header>
<main>
"""
    yield from _overview(transcript.state.commands)
    yield "<h2>What happened</h2>\n"
    for entry in story.entries(transcript):
        match entry:
            case Message():
                yield _message(entry)
            case Command():
                yield from _command(transcript, entry)
            case story.StoryNote():
                yield f'<div class="remark {entry.level}">{_time(entry.at)}{_folded(entry.text)}</div>\n'
    yield f"</main>\n<footer>{story.SMALL_PRINT}</footer>\n</body>\n</html>\n"


def _figure_tone(label: str, value: str) -> str:
    if label == "Outcome":
        return {"passed": "good", "failed": "bad", "check failed": "bad", "crashed": "bad"}.get(value, "")
    return (
        ""
        if value in ("0", "unknown")
        else {"Findings": "warn", "Denied": "bad", "Discarded": "bad"}.get(label, "")
    )


def _overview(commands: list[Command]) -> Iterator[str]:
    concerns = [(command, words) for command in commands for words in _concerns(command)]
    changes = [
        (command, _text(command.effects.changes.headline) + (" (undone)" if command.undone else ""))
        for command in commands
        if command.effects and _changed_something(command)
    ]
    for heading, listed in (("Worth a look", concerns), ("What changed", changes)):
        if listed:
            yield f'<h2>{heading}</h2>\n<ul class="overview">\n'
            for command, words in listed:
                link = f'<a href="#command-{command.n}">#{command.n}</a>'
                yield f"<li>{link}<code>{_first_line(command)}</code><span>{words}</span></li>\n"
            yield "</ul>\n"


def _concerns(command: Command) -> Iterator[str]:
    for finding in command.real_findings:
        yield f"{_badge('finding', 'warn')} {_text(finding.detail)}"
    if held := command.held:
        fate = "held" if not command.hold_end else "applied" if command.hold_end.applied else "discarded"
        who = "a process that it left" if command.held_later else "it"
        yield f"{_badge(fate, 'warn')} {who} {_text(describe_harms(held.harms))}"
    if command.state in ("denied", "killed", "timed_out", "interrupted") and not command.discarded:
        because = command.ended.note if command.ended else ""
        if command.state == "denied" and command.decision:
            because = command.decision.reason or (command.judgement.reason if command.judgement else "")
        yield f"{_outcome(command)} {_text(because)}"


def _changed_something(command: Command) -> bool:
    changes = command.effects.changes if command.effects else None
    return bool(changes and (changes.created or changes.modified or changes.deleted or changes.folded))


def _message(message: Message) -> str:
    note = story.message_note(message)
    parts = [f'<p class="speaker">{story.SPEAKERS[message.role]} {_badge(note, "warn") if note else ""}</p>']
    if message.reasoning:
        parts.append(_details("Reasoning", f'<div class="plain muted">{_text(message.reasoning)}</div>'))
    parts.append(_prose.render(visible(message.text)) if message.role == "agent" else _folded(message.text))
    return f'<section class="message {message.role}">{_time(message.at)}{"".join(parts)}</section>\n'


def _command(transcript: Transcript, command: Command) -> Iterator[str]:
    decision = command.decision
    badges = [
        _badge("finding", "warn") if command.real_findings else "",
        _badge("undone") if command.undone else "",
        _badge("approved by the user") if decision and decision.approved and decision.by == "user" else "",
        _outcome(command),
    ]
    notable = command.findings or command.held or command.state != "finished" or _changed_something(command)
    yield (
        f'<section class="command" id="command-{command.n}">{_time(command.proposal.at)}'
        f'<details class="card"{" open" if notable else ""}><summary><b>#{command.n}</b>'
        f'<code>{_first_line(command)}</code><span class="badges">{"".join(badges)}</span></summary>\n'
        f'<pre class="source">{_exact(command.in_full)}</pre>\n'
    )
    for finding in command.real_findings:
        yield f'<p class="finding"><b>{finding.kind.replace("_", " ")}</b> {_text(finding.detail)}</p>\n'
    yield _facts(story.command_facts(command))
    evidence = transcript.evidence(command.effects)
    yield from _changes(evidence)
    if (held := transcript.evidence(command.unapplied)).changes:
        yield _details(story.UNAPPLIED, "".join(_changes(held)), is_open=True)
    if command.output:
        size, lines = sum(e.size for e in command.output), sum(e.lines for e in command.output)
        is_short = lines <= _SHORT_OUTPUT or not notable
        yield f"<details{' open' if is_short else ''}><summary>Output, {wording.size(size)}</summary><pre>\n"
        yield from _clipped(transcript.readable_output(command))
        yield "</pre></details>\n"
    yield f"{_trace(evidence if evidence.trace else held)}</details></section>\n"


def _changes(evidence: Evidence) -> Iterator[str]:
    content, folded = fold_changes(evidence.changes)
    yield from map(_change, content[:_MOST_LISTED])
    yield _more(len(content), "path")
    yield from (f'<p class="path muted">{_exact(describe_folded(each))}</p>\n' for each in folded)


def _outcome(command: Command) -> str:
    if command.discarded:
        return _badge("discarded", "bad")
    code = command.ended.exit_code if command.ended else None
    if command.state == "finished":
        return _badge("finished") if code is None else _badge(f"exit {code}", "bad" if code else "good")
    return _badge(command.state.replace("_", " "), "bad" if command.state == "denied" else "warn")


def _change(change: Change) -> str:
    heading = f'<code>{_exact(change.path)}</code> <span class="muted">{story.change_note(change)}</span>'
    if not change.diff:
        return f'<p class="path">{heading}</p>\n'
    lines = change.diff.removesuffix("\n").split("\n")
    if lines[0].startswith("--- ") and len(lines) > 2:
        del lines[:2]
    diff = "".join(f'<span class="{_DIFF_LINES.get(line[:1], "")}">{_text(line)}\n</span>' for line in lines)
    return _details(heading, f'<pre class="diff">{diff}</pre>', is_open=len(lines) <= 40)


def _trace(evidence: Evidence) -> str:
    groups = "".join(
        f"<dt>{label}</dt><dd><code>{'<br>'.join(map(_exact, targets[:_MOST_LISTED]))}</code>"
        f"{_more(len(targets), 'item')}</dd>"
        for label, targets in (story.touched(evidence.trace) if evidence.trace else ())
    )
    return _details("What it touched", f'<dl class="facts">{groups}</dl>') if groups else ""


def _clipped(pieces: Iterable[str]) -> Iterator[str]:
    """The head and the true tail, as a browser chokes on the whole of a flood."""
    shown = held = skipped = 0
    tail: deque[str] = deque()
    for piece in pieces:
        if shown < _OUTPUT_HEAD:
            shown += len(piece)
            yield html.escape(piece, quote=False)
            continue
        tail.append(piece)
        held += len(piece)
        while held - len(tail[0]) >= _OUTPUT_TAIL:
            held -= len(tail[0])
            skipped += len(tail.popleft())
    if skipped:
        yield f"<mark>{skipped:,} characters are left out of this report; the audit export has them.</mark>"
    yield from (html.escape(piece, quote=False) for piece in tail)


def _more(total: int, noun: str) -> str:
    more = wording.count(total - _MOST_LISTED, f"more {noun}")
    return f'<p class="path muted">and {more}, in the audit export</p>' if total > _MOST_LISTED else ""


def _folded(text: str) -> str:
    lines = text.strip("\n").split("\n")
    if len(lines) <= _LONG_MESSAGE:
        return _plain(lines)
    first, rest = lines[: _LONG_MESSAGE // 3], lines[_LONG_MESSAGE // 3 :]
    return _plain(first) + _details(wording.count(len(rest), "more line"), _plain(rest))


def _plain(lines: list[str]) -> str:
    return f'<div class="plain">{_text(chr(10).join(lines))}</div>'


def _details(summary: str, content: str, *, is_open: bool = False) -> str:
    return f"<details{' open' if is_open else ''}><summary>{summary}</summary>{content}</details>\n"


def _facts(facts: story.Facts) -> str:
    return f'<dl class="facts">{"".join(f"<dt>{k}</dt><dd>{_exact(v)}</dd>" for k, v in facts)}</dl>\n'


def _first_line(command: Command) -> str:
    first, *rest = command.text.strip("\n").split("\n")
    more = f"<i>+{wording.count(len(rest), 'line')}</i> " if rest else ""
    return more + _exact(first[:300])


def _badge(words: str, tone: str = "") -> str:
    return f'<span class="badge {tone}">{words}</span>'


def _time(at: float) -> str:
    return f"<time>{story.clock(at)}</time>"


def _text(text: str) -> str:
    return html.escape(visible(text))


def _exact(text: str) -> str:
    return html.escape(visible(text, exact=True))
