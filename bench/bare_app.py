"""The baseline for the first frame: Textual with the cockpit's kinds of widget, and nothing behind them."""

from textual.app import App, ComposeResult
from textual.containers import Grid, Vertical
from textual.widgets import Input, Static, TextArea


class BareApp(App[None]):
    CSS = "Grid { grid-size: 2; } Vertical { border: round $primary; } TextArea { height: 3; }"

    def compose(self) -> ComposeResult:
        yield Static("header")
        with Grid():
            for title, boxes in {
                "Conversation": [TextArea()],
                "Commands": [],
                "Sandbox": [],
                "Log": [Input()],
            }.items():
                pane = Vertical(Static("Nothing yet."), *boxes)
                pane.border_title = title
                yield pane
        yield Static("footer")


if __name__ == "__main__":
    BareApp().run()
