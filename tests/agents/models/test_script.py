import json

import pytest

from cockpit.agents.builtin.models import choose_model, open_model
from cockpit.agents.builtin.models.script import OVER
from cockpit.config.settings import Settings
from cockpit.protocol.errors import UsageError
from tests.agents.models.conversation import Conversation

SCRIPT = """
version = 1
[[turns]]
text = "Running the tests."
calls = [{ command = "make test", claim = "write" }, { tool = "deploy", arguments = { step = "build" } }]
[[turns]]
text = "They pass."
[[turns.if_unfinished]]
text = "They did not run."
[[turns.if_failed]]
text = "They fail."
[[turns.if_failed]]
text = "Still."
[[turns]]
text = "Shipped."
"""


async def play(path, text):
    path.write_text(text)
    return Conversation(await open_model(choose_model(f"script:{path}", Settings()), Settings()))


@pytest.mark.parametrize(
    ("exit_code", "texts"),
    [(0, ["They pass.", "Shipped."]), (1, ["They fail.", "Still."]), (None, ["They did not run.", OVER])],
)
async def test_a_script_streams_and_follows_what_happened(tmp_path, exit_code, texts):
    talk = await play(tmp_path / "s.toml", SCRIPT)
    reply = await talk.say("Go")
    assert talk.streamed() == ["Running ", "the ", "tests."]
    assert [(call.id, call.name, json.loads(call.arguments)) for call in reply.calls] == [
        ("call_1_1", "run_command", {"command": "make test", "claim": "write"}),
        ("call_1_2", "deploy", {"step": "build"}),
    ]
    talk.answer(exit_code=exit_code)
    assert [(await talk.say("On")).text for _ in range(3)] == [*texts, OVER]


async def test_a_json_script_plays_and_a_summary_is_not_one_of_its_turns(tmp_path):
    talk = await play(tmp_path / "s.json", '\ufeff{"version": 1, "turns": [{"text": "One"}]}')
    [summary] = [update async for update in talk.model.stream(talk.request(summary=True))]
    assert "summarise" in summary.text
    assert (await talk.say("Go")).text == "One"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("turns = []", "no version"),
        ("version = 2", "version 2"),
        ("version = 1\n[[turns]]\ntxet = 'a'", "txet"),
        ("version = 1\n[[turns]]\ncalls = [{ purpose = 'a' }]", "needs `command`"),
        ("version = 1\n[[turns", r"s\.toml"),
    ],
)
async def test_a_bad_script_is_explained(tmp_path, text, words):
    with pytest.raises(UsageError, match=words):
        await play(tmp_path / "s.toml", text)
