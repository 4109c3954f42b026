"""A first run with no key: what Cockpit is, how to give it a model, and what works without one."""

from typing import NamedTuple

from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Static

from cockpit.ui.screens.base import ListPage
from cockpit.ui.text import MUTED
from cockpit.ui.widgets.rows import Column, Rows

_WORDS = """\
Cockpit shows what an agent's command would do before you answer,
records what it really did, and can take it back.

[b]No API key is set.[/] For a hosted model, set one and start again:

    [$text-primary]export ANTHROPIC_API_KEY=…[/]   or   [$text-primary]export OPENAI_API_KEY=…[/]

[b]Without a key[/] you can:\
"""


class Way(NamedTuple):
    action: str
    name: str
    about: str = ""


_WAYS = (
    Way("demo", "Try the demo", "a scripted model, on a scratch project"),
    Way("local_server", "Use a local server", "Ollama, llama.cpp, vLLM and the like"),
    Way("browse", "Browse past sessions", "replay and search need no model"),
    Way("quit", "Quit"),
)


class WelcomeScreen(ListPage[Way, None]):
    DEFAULT_CSS = """
    WelcomeScreen { align: center middle; }
    WelcomeScreen .frame { width: 76; max-width: 100%; height: auto; }
    WelcomeScreen Rows { height: auto; margin: 0 2 1 2; }
    """

    def __init__(self) -> None:
        columns: list[Column[Way]] = [
            Column("", lambda way: Content.styled(way.name, "bold"), 22),
            Column("", lambda way: Content.styled(way.about, MUTED), grow=1),
        ]
        super().__init__("Welcome to Cockpit", Rows(columns))

    def parts(self) -> ComposeResult:
        yield Static(Content.from_markup(_WORDS), classes="words")
        yield self.rows

    def on_mount(self) -> None:
        self.rows.show(_WAYS)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "back"

    def choose(self, item: Way) -> None:
        self.app.call_later(self.app.run_action, item.action)
