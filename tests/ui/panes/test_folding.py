"""Build output and git's bookkeeping are one line each, after the content, in every list of changes."""

from tests.support.ui import see, see_no
from tests.ui.panes.harness import answer, opens, see_in, supervising

BUILD = (
    "git init -q && echo new >> main.rs && mkdir target && touch target/{1..30}.o && "
    "git add main.rs && git -c user.name=A -c user.email=a@localhost commit -qm First"
)
LINES = ("main.rs", "build output in target/", "git's bookkeeping in .git/")


def assert_folded(screen):
    places = [screen.rindex(line) for line in LINES]
    assert screen.index("main.rs") < places[1] < places[2]
    assert "7.o" not in screen and ".git/objects" not in screen


async def test_every_list_of_changes_is_folded(tmp_path):
    files = {"Cargo.toml": "", "main.rs": "old\n"}
    async with supervising(tmp_path, BUILD, files=files) as pilot:
        assert_folded(await see_in(pilot, "commands", *LINES))
        await answer(pilot, 1, "ctrl+y")
        await see(pilot, "Done.")
        for keys, title in (
            (("f6", "tab"), "Changes"),
            (("ctrl+s",), "this session"),
            (("f8",), "Takes back"),
        ):
            await opens(pilot, keys[0], title)
            await pilot.press(*keys[1:])
            assert_folded(await see(pilot, *LINES))
            await pilot.press("escape")
            await see_no(pilot, "esc close")
