"""The offer to allow what the sandbox kept from a command, on the screen and without it."""

from cockpit.cli.progress import Progress
from cockpit.protocol import events as ev
from cockpit.protocol import ops
from cockpit.protocol.values import Need
from cockpit.ui.keys.rebinding import checked_keymap
from cockpit.ui.panes.message_box import MessageBox
from tests.support.histories import History
from tests.support.ui import see, see_no, type_text, until
from tests.ui.panes.harness import SMALL, see_in, supervising

NETWORK, SECRET = Need("network", "localhost"), Need("secret", "/srv/[b]shop/.env")


async def test_one_key_allows_the_need_that_has_been_on_show(tmp_path, clock, monkeypatch):
    async with supervising(tmp_path, "true", "ls", size=SMALL) as pilot:
        await see(pilot, "Done.")
        emit, sent = next(iter(pilot.hub.sessions.values()))._journal.emit, []
        monkeypatch.setattr(pilot.session, "submit", sent.append)
        emit(ev.NeedRaised(1, NETWORK))
        await see(pilot, "#1 needs the network (localhost)", "f7 turn on the network", "local, no network")
        await type_text(pilot, "half a thought")
        await pilot.pause()
        clock.now += 5

        emit(ev.NeedRaised(2, SECRET))
        await see(pilot, "1 of 2", "f7 show /srv/[b]shop/.env to commands, and so to the model")
        await see_in(pilot, "commands", "Needs", "the secret")
        await pilot.press("f7")
        await see(pilot, "only just appeared")
        await pilot.press("shift+f7")
        await see(pilot, "2 of 2", "f7 turn on the network")
        await pilot.pause()
        clock.now += 5
        await pilot.press("f7", "f7")
        await until(pilot, lambda: sent)
        assert sent == [ops.AllowNeed(NETWORK)]

        emit(ev.NeedAllowed(NETWORK))
        await see_no(pilot, "local, no network")
        await see(pilot, "f7 show")
        await pilot.press("ctrl+f7")
        await see_no(pilot, "f7 show")
        assert len(sent) == 1 and pilot.app.query_one(MessageBox).text == "half a thought"


def test_a_key_that_the_person_gave_to_another_action_stays_theirs():
    assert checked_keymap({"app.theme": "f7"}) == {"app.theme": "f7", "need.allow": "need.allow"}


async def test_without_the_screen_the_line_names_what_would_allow_it():
    started = History("Task").events[0]
    needs = {
        NETWORK: "--allow-host localhost, or --network on",
        Need("secret", f"{started.workspace}/a/[x].env"): r'hide = ["!a/\\[x\\].env"] in your config.toml',
        Need("read", "/srv/data"): 'mounts = ["/srv/data"] in your config.toml',
        Need("write", "/srv/data\n#2 finished"): "a wider --workspace, which holds that folder",
    }
    progress = Progress("id", None, among_others=False)
    await progress.render([started])
    lines = (await progress.render([ev.NeedRaised(1, need) for need in needs])).decode().splitlines()
    assert [line.partition(". To allow it: ")[2] for line in lines] == list(needs.values())
