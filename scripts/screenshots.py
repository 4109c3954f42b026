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


async def picture(pilot: Pilot[None], name: str) -> str:
    """`name` keeps its styles apart from those of another picture in the same file."""
    await pilot.pause(0.3)
    # A traceback names the temporary home folder. Its stand-in is as long, so that no column moves.
    home = os.environ["HOME"]
    if tempfile.gettempdir() + "/cockpit-" in screen_text(pilot.app).replace(home, ""):
        raise SystemExit(f"{name} would show a path of this machine:\n{screen_text(pilot.app)}")
    svg = pilot.app.export_screenshot(title="cockpit", simplify=True)
    svg = svg.replace(home, "/home/agent/workspace".ljust(len(home), "s"))
    svg = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", svg, flags=re.DOTALL)
    svg = re.sub(r"terminal-\d+", name, svg)
    svg = svg.replace("Fira Code, monospace", "Fira Code, DejaVu Sans Mono, Menlo, Consolas, monospace")
    # At this size Fira Code's cells match the grid, also in a viewer that does not stretch text to fit.
    svg = svg.replace("font-size: 20px;", "font-size: 19.825px; font-variant-ligatures: none;")
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    return "\n".join(line.strip() for line in svg.splitlines() if line.strip()) + "\n"


def write(name: str, svg: str) -> None:
    (IMAGES / f"{name}.svg").write_text(svg)
    print(f"docs/images/{name}.svg")


async def save(pilot: Pilot[None], name: str) -> None:
    write(name, await picture(pilot, "terminal"))


def recording(frames: list[tuple[str, float]], still: int) -> str:
    """Each frame for its seconds, in a loop. A viewer that does not animate shows the `still` one."""
    total, start, styles, groups = sum(seconds for _, seconds in frames), 0.0, [], []
    for index, (svg, seconds) in enumerate(frames):
        since, until = start / total * 100, (start + seconds) / total * 100
        steps = f"0% {{ opacity: 0 }} {since:.2f}% {{ opacity: 1 }} {until:.2f}%, 100% {{ opacity: 0 }}"
        styles.append(f"@keyframes s{index} {{ {steps} }}")
        animation = f"animation: s{index} {total}s step-end infinite"
        groups.append(f'<g opacity="{int(index == still)}" style="{animation}">\n{svg}</g>')
        start += seconds
    box = re.findall(r'viewBox="[^"]*"', frames[0][0])[0]
    opening = f'<svg {box} xmlns="http://www.w3.org/2000/svg">'
    return "\n".join([opening, "<style>", *styles, "</style>", *groups, "</svg>\n"])


def demo(name: str, folder: str) -> Launch:
    workspace = Path.home() / folder
    workspace.mkdir()
    return demo_launch(name, {"workspace": str(workspace), "sandbox": "local"})


async def one_agent(launch: Launch) -> None:
    frames: list[tuple[str, float]] = []
    async with open_cockpit(Live((launch,)), size=SIZE) as pilot:

        async def film(seconds: float, *texts: str) -> None:
            await see(pilot, *texts)
            frames.append((await picture(pilot, f"f{len(frames)}"), seconds))

        await film(1.5, "Conversation", "I will read")
        await film(3, "#2 waiting", "claimed a read")
        await card_is_seen(pilot)
        await pilot.press("ctrl+y")
        await film(2, "drops the remainder")
        await film(5, "#4 waiting", "not written down anywhere else")
        await card_is_seen(pilot)
        await pilot.press("ctrl+n")
        await film(2, "name the leftovers")
        await film(4, "check passed", "idle")
        await pilot.press("ctrl+s")
        await film(4, "Changes in this session", "divmod")
    write("cockpit", recording(frames, still=3))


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
