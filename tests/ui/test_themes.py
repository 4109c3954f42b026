import pytest
from msgspec.structs import asdict
from textual.color import Color

from cockpit.config import Settings
from cockpit.config.preferences import remembered_theme
from cockpit.protocol.errors import UsageError
from cockpit.service.local import LocalClient
from cockpit.system import paths
from cockpit.ui.app import CockpitApp
from cockpit.ui.start import Replay
from cockpit.ui.themes.files import load_themes
from tests.support.ui import open_cockpit, run_from_palette, see, until

DARK = (paths.shipped("themes") / "dark.toml").read_text()


def save_theme(name, text):
    folder = paths.config_dir() / "themes"
    folder.mkdir(exist_ok=True)
    (folder / f"{name}.toml").write_text(text)


def contrast(one, other):
    def luminance(colour):
        linear = [
            c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4
            for c in Color.parse(colour).normalized
        ]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    return max(luminance(one), luminance(other)) / min(luminance(one), luminance(other))


@pytest.mark.parametrize(
    ("name", "least"), [("dark", 4.5), ("light", 4.5), ("colour-blind", 4.5), ("high-contrast", 7)]
)
def test_every_shipped_colour_is_legible_on_every_background(name, least):
    colours = asdict(load_themes().files[name].colors)
    backgrounds = [colours.pop(role) for role in ("background", "surface", "selection")]
    del colours["border"]
    assert [
        role for role, colour in colours.items() if min(contrast(colour, b) for b in backgrounds) < least
    ] == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (DARK.replace("#15181e", "red; display: none"), "not a colour"),
        (DARK.replace("warning", "warnign"), "warning"),
        (DARK.replace("version = 1", "version = 2"), "version"),
        ("[colors", "line 1"),
    ],
    ids=["colour", "key", "version", "syntax"],
)
def test_a_broken_theme_is_named_and_leaves_the_others(text, said):
    save_theme("dark", text)
    themes = load_themes()
    (problem,) = themes.problems.values()
    assert "dark.toml" in problem and said in problem
    assert len(themes.files) == 4


def test_an_unknown_theme_gets_the_nearest_spelling():
    with pytest.raises(UsageError, match="Did you mean 'colour-blind'"):
        CockpitApp(LocalClient(), Replay(None, Settings(theme="color-blind")))


async def test_a_broken_theme_in_use_is_reported_and_does_not_stop_the_start():
    save_theme("mine", "nonsense")
    async with open_cockpit(Replay(None, Settings(theme="mine"))) as pilot:
        await see(pilot, "Theme skipped", "Sessions")
        assert pilot.app.theme == "dark"


async def test_a_theme_is_tried_live_and_remembered_only_when_chosen():
    save_theme("mine", DARK.replace("#15181e", "#102030"))
    async with open_cockpit(Replay(None, Settings())) as pilot:
        browser = pilot.app.screen
        for last_key, kept in (("escape", None), ("enter", "mine")):
            await run_from_palette(pilot, "theme")
            await see(pilot, "high-contrast")
            await pilot.press("pagedown")
            await until(pilot, lambda: browser.styles.background.hex == "#102030")
            await pilot.press(last_key)
            await until(
                pilot, lambda kept=kept: (pilot.app.theme, remembered_theme()) == (kept or "dark", kept)
            )
    assert CockpitApp(LocalClient(), Replay(None, Settings())).theme == "mine"
