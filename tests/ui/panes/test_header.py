"""The header says where the agent works, however little room there is."""

import subprocess

import pytest

from cockpit.state import SessionState
from cockpit.ui.panes.header import Header
from tests.support.ui import see
from tests.ui.panes.harness import SMALL, supervising


@pytest.mark.parametrize(
    ("width", "height", "place"),
    [
        (198, 1, "~/src/clients/acme/webshop (feature/fix-the-rounding-of-tax)"),
        (78, 2, "…/acme/webshop (feature/fix-the-roundin…)"),
        (48, 2, "…/webshop (feature/f…)"),
    ],
)
def test_the_place_is_the_last_thing_to_give_way(width, height, place, monkeypatch):
    monkeypatch.setenv("HOME", "/home/pat")
    state = SessionState(
        title="Fix the tax test, and then tidy everything up",
        workspace="/home/pat/src/clients/acme/webshop",
        branch="feature/fix-the-rounding-of-tax",
        model="anthropic:claude-sonnet-5-5",
    )
    row = Header(state).draw(width, height)[0]
    assert place in row.plain and row.plain.endswith("starting") and row.cell_length == width


async def test_the_branch_follows_the_persons_own_checkout(tmp_path):
    async with supervising(tmp_path, size=SMALL, message="") as pilot:
        subprocess.run(["git", "init", "-qb", "bugfix", pilot.workspace], check=True)
        await see(pilot, "workspace (bugfix)")
