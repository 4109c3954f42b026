"""The manual's commands are run, its samples loaded by the real loaders, and its links followed."""

import json
import re
import shlex
import subprocess
import tomllib
from pathlib import Path

import pytest
import tomli_w

from cockpit.cli import options
from cockpit.cli.commands import parse
from cockpit.system import paths
from cockpit.ui.keys.rebinding import checked_keymap
from scripts import events_page
from tests.support.sandboxes import require
from tests.support.services import eventually

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS_THE_OUTSIDE = re.compile(r"--agent|--via|anthropic:|chat:|--publish|^import ~")
"""A real agent, model, machine or a fixed port. Such a command is parsed, and has tests of its own."""


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    found = (shlex.split(line, comments=True) for line in lines if re.match(r"cockpit\b", line))
    return [words[1 : words.index(">") if ">" in words else None] for words in found]


def with_any(find):
    return pytest.mark.parametrize("page", [page for page in PAGES if find(page)], ids=lambda page: page.name)


@pytest.fixture
def project(cockpit, workspace):
    """Its default model plays eight commands. Gives a function that runs them."""
    require("local")
    (workspace / "src").mkdir()
    (workspace / "src/tax.py").write_text("".join(f"line {n}\n" for n in range(40)))
    edits = "sed -i -e '2s/$/ a/' -e '30s/$/ b/' src/tax.py"
    steps = [
        "echo connection refused E1234 migration",
        "ls",
        "touch made",
        edits,
        *(f"touch {n}" for n in "abc"),
    ]
    calls = [{"command": step} for step in (*steps, "reboot")]
    script = workspace.parent / "script.json"
    script.write_text(json.dumps({"version": 1, "turns": [{"calls": calls}, {"text": "Done."}]}))
    paths.config_dir().mkdir(parents=True, exist_ok=True)
    settings = {"model": f"script:{script}", "sandbox": "local"}
    (paths.config_dir() / "config.toml").write_text(tomli_w.dumps(settings))
    (workspace / "turns.toml").write_text(blocks(ROOT / "docs/scripts.md", "toml")[0])
    (workspace / "mine.toml").write_text(blocks(ROOT / "docs/audit.md", "toml")[0])

    def new_session():
        subprocess.run("rm -f made a b c; sed -i 's/ [ab]$//' src/tax.py", shell=True, check=True)
        return cockpit("run", "Go", "--mode", "auto")

    return new_session


@with_any(commands)
def test_the_commands_work_as_written(page, cockpit, project):
    for words in commands(page):
        options.settings(parse(words)) if not words or words[0].startswith("-") else parse(words)
        if NEEDS_THE_OUTSIDE.search(shlex.join(words).replace("'", "")) or page.name == "background.md":
            continue
        if ("last" in words or words[0:1] in (["diff"], ["search"])) and page.name != "copies.md":
            assert "--revert" in words or project().code == 0
        # With no terminal, the screen's options go to a task.
        ran = cockpit(*(words if words and not words[0].startswith("-") else ["run", "Go", *words]))
        # A scripted model fails an audit's rows, which is a result and no error.
        assert ran.code == 0 or (words[0], ran.code, "RESULT" in ran.out) == ("audit", 1, True), (words, ran)


def test_the_commands_for_a_session_in_the_background_work(cockpit, project):
    detach, _, watch, waiting, approve, stop = commands(ROOT / "docs/background.md")[:6]
    assert cockpit(*detach).code == 0
    try:
        eventually(lambda: "touch made" in cockpit(*waiting).out)
        assert cockpit(*approve).code == 0
        eventually(Path("made").exists)
    finally:
        assert cockpit(*stop).code == 0
    assert cockpit(*(["replay", *watch[1:]])).records[-1]["type"] == "session_closed"


@with_any(lambda page: blocks(page, "toml") or blocks(page, "json"))
def test_the_samples_load(page, cockpit, workspace, project):
    for sample in blocks(page, "json"):
        rest = sample.strip()
        while rest:
            rest = rest[json.JSONDecoder().raw_decode(rest)[1] :].strip()
    for sample in blocks(page, "toml"):
        data = tomllib.loads(sample)
        (file := workspace / "sample.toml").write_text(sample)
        if "instruction" in data:
            (workspace / "sum.txt").write_text("42\n")
            assert "check passed" in cockpit("run", file).out
        elif "keys" in data:
            assert checked_keymap(data["keys"])
        elif page.name not in ("mcp.md", "keys.md", "scripts.md", "audit.md"):
            ran = cockpit("check", "ls", "--config", file)
            assert (ran.code, ran.err) == (0, ""), sample


def test_every_link_leads_to_a_page_and_a_heading():
    def anchors(page):
        titles = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, path, anchor)


def test_the_readme_leads_to_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text()] == []


def test_the_events_page_is_current():
    assert events_page.PAGE.read_text() == events_page.page(), "run: python -m scripts.events_page"
