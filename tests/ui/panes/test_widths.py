"""The widths of "always", through the dialog, on real sessions."""

import pytest

from cockpit.policy import Policy, change_rules
from cockpit.policy.values import EXAMPLE_PLACE
from cockpit.protocol import ops, requests
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.protocol.values import Change, Grant
from tests.support.ui import see, until
from tests.ui.panes.harness import answer, call, look, opens, reaches, supervising


def with_files(tmp_path, *paths):
    for path in paths:
        (tmp_path / "workspace" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "workspace" / path).write_text(f"mine, in {path}\n")


async def choose(pilot, n, downs, *words):
    await reaches(pilot, n, "waiting")
    await pilot.press("tab")
    await look(pilot)
    await opens(pilot, "a", "would have let")
    await pilot.press(*["down"] * downs)
    await see(pilot, *words)
    await look(pilot)
    await pilot.press("enter")


async def test_a_program_and_subcommand_shows_what_it_would_have_let_through(tmp_path):
    turns = ("git init -q a", "git init -q b", "touch c", "git init -q d", "git init -q e", "git -C a gc")
    async with supervising(tmp_path, *turns) as pilot:
        for n, key in enumerate(("ctrl+y", "ctrl+n", "ctrl+y"), 1):
            await answer(pilot, n, key)
        shown = ("let 0 through", "let 2 through", "You said no to 1", "#2 git init -q b")
        await choose(pilot, 4, 1, "● This program and subcommand", *shown)
        await reaches(pilot, 6, "waiting")
        assert pilot.state.grants == (Grant("command", "git init", "session"),)
        assert pilot.state.command(5).decision.by == "policy"


@pytest.mark.parametrize("mode", ["review", "guarded"])
async def test_a_kind_of_change_in_a_folder_covers_any_command_and_nothing_more(tmp_path, mode):
    with_files(tmp_path, "out/a", "out/b", "out/sub/c", "out/d", "outer/e")
    turns = (
        "rm out/a",
        "rm out/b",
        "find out -name c -delete",
        "rm outer/e",
        "echo x > out/d",
        "rm out/d outer/e",
    )
    async with supervising(tmp_path, *turns, mode=mode) as pilot:
        await until(pilot, lambda: pilot.state.waiting and (mode == "review" or pilot.state.waiting.preview))
        await answer(pilot, 1, "ctrl+y")
        await until(pilot, lambda: (c := pilot.state.waiting) and c.n == 2 and (c.held or c.preview))
        await choose(pilot, 2, 2, "● This kind of change in this folder", "delete in out/", "#1 rm out/a")
        for n in (4, 5, 6):
            await answer(pilot, n, "ctrl+n")
        assert pilot.state.command(3).request is None
        assert sorted(p.name for p in pilot.workspace.rglob("*") if p.is_file()) == ["d", "e"]


async def test_a_commands_changes_can_always_stay_but_no_finding_can(tmp_path):
    with_files(tmp_path, "a", "b", "c", "d")
    turns = ("rm a", "rm -f b", [call("rm c", claim="read")], "rm d; echo x > c")
    async with supervising(tmp_path, *turns, mode="review") as pilot:
        await choose(pilot, 1, 1, "● This program and subcommand", "stays unasked")
        await reaches(pilot, 3, "waiting")
        assert pilot.state.command(2).held is None and not (pilot.workspace / "b").exists()
        assert await pilot.session.client.call(requests.ListWidths(pilot.session.id, 3)) == []
        with pytest.raises(CockpitError, match="has a finding"):
            await pilot.session.ask(ops.AllowAlways(3, ("delete in ./",), "session", kind="changes_in"))
        await answer(pilot, 3, "ctrl+n")
        await reaches(pilot, 4, "waiting")


async def test_the_whole_project_is_not_allowed_by_a_mere_enter(tmp_path):
    with_files(tmp_path, "a")
    async with supervising(tmp_path, "$(cat tool) a", mode="review", files={"tool": "rm"}) as pilot:
        await choose(pilot, 1, 0, "○ This kind of change")
        await see(pilot, "does not cover")
        await pilot.press("down")
        await see(pilot, "delete in ./")
        assert pilot.state.grants == ()


@pytest.mark.parametrize(
    ("command", "wide"),
    [
        ("cargo fmt --all", ("cargo fmt",)),
        ("npm run build -- --watch && ls", ("npm run build",)),
        ("python3 -m black .", ("python3 -m black",)),
        ("rm -rf build *.o", ("rm",)),
    ],
)
def test_the_wider_rule_names_the_program_and_its_subcommand(command, wide):
    assert Policy().suggest(command, EXAMPLE_PLACE, wide=True, writes=True) == wide


def test_no_rule_about_changes_covers_gits_data_or_leaves_the_project():
    assert change_rules.rules_for([Change("v/a", "deleted"), Change("v/x/.git/HEAD", "deleted")]) == ()
    for rule in ("delete in ../", "delete in /etc", "remove in a/"):
        with pytest.raises(UsageError, match="not a rule about changes"):
            change_rules.covers([rule], [])
