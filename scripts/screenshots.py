"""Writes docs/images/ from the real app running the real demos: `python -m scripts.screenshots`.

The sessions live in a temporary home folder, so the pictures show no path of the machine they were made on.
"""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from textual.pilot import Pilot

from cockpit.config.launch import Launch
from cockpit.config.task_launch import demo_launch
from cockpit.ui.start import Live, Replay
from tests.support.ui import card_is_seen, open_cockpit, run_from_palette, screen_text, see, until

IMAGES = Path(__file__).parent.parent / "docs" / "images"
SIZE = (120, 34)


async def save(pilot: Pilot[None], name: str) -> None:
    await pilot.pause(0.3)
    if tempfile.gettempdir() + "/cockpit-" in screen_text(pilot.app):
        raise SystemExit(f"{name} would show a path of this machine:\n{screen_text(pilot.app)}")
    svg = pilot.app.export_screenshot(title="cockpit", simplify=True)
    svg = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", svg, flags=re.DOTALL)
    svg = re.sub(r"terminal-\d+", "terminal", svg)
    svg = svg.replace("Fira Code, monospace", "Fira Code, DejaVu Sans Mono, Menlo, Consolas, monospace")
    # At this size Fira Code's cells match the grid, also in a viewer that does not stretch text to fit.
    svg = svg.replace("font-size: 20px;", "font-size: 19.825px; font-variant-ligatures: none;")
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    (IMAGES / f"{name}.svg").write_text(
        "\n".join(line.strip() for line in svg.splitlines() if line.strip()) + "\n"
    )
    print(f"docs/images/{name}.svg")


def demo(name: str, folder: str) -> Launch:
    workspace = Path.home() / folder
    workspace.mkdir()
    return demo_launch(name, {"workspace": str(workspace), "sandbox": "local"})


async def one_agent(launch: Launch) -> None:
    async with open_cockpit(Live((launch,)), size=SIZE) as pilot:
        await see(pilot, "#2 waiting")
        await card_is_seen(pilot)
        await pilot.press("ctrl+y")
        await see(pilot, "#4 waiting", "not written down anywhere else")
        await card_is_seen(pilot)
        await save(pilot, "cockpit")
        await pilot.press("ctrl+n")
        await see(pilot, "check passed")


async def replay(launch: Launch) -> None:
    async with open_cockpit(Replay("last", launch.settings), size=SIZE) as pilot:
        await see(pilot, "playing")
        await run_from_palette(pilot, "theme")
        await see(pilot, "high-contrast")
        await pilot.press("pagedown", "enter", "home", "]", "]", "]")
        await save(pilot, "replay")
        await run_from_palette(pilot, "theme")
        await see(pilot, "high-contrast")
        await pilot.press("pageup", "down", "enter")
        await until(pilot, lambda: pilot.app.theme == "dark")


async def several_agents() -> None:
    demos = {"fix-failing-test": "billing", "organise-downloads": "downloads", "describe-project": "unknown"}
    async with open_cockpit(Live(tuple(demo(*pair) for pair in demos.items())), size=(SIZE[0], 26)) as pilot:
        waiting = pilot.app.agents.waiting
        await until(
            pilot, lambda: sum(bool(item.subject.held or item.subject.preview) for item in waiting()) == 3
        )
        await pilot.press("f2")
        await see(pilot, "Inbox")
        await save(pilot, "inbox")


async def main() -> None:
    launch = demo("fix-failing-test", "billsplit")
    await one_agent(launch)
    await replay(launch)
    await several_agents()


if __name__ == "__main__":
    IMAGES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="cockpit-") as home:
        os.environ.pop("NO_COLOR", None)
        os.environ.update(HOME=os.path.realpath(home), COCKPIT_HOME=f"{home}/cockpit")
        asyncio.run(main())
