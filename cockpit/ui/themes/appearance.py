"""Which theme the app wears: the one in the settings, else the one last chosen."""

from typing import Any

from textual.app import App

from cockpit.config.preferences import remember_theme, remembered_theme
from cockpit.config.schema import nearest
from cockpit.protocol.errors import UsageError
from cockpit.ui.text import MUTED, literal
from cockpit.ui.themes.files import DEFAULT, NO_COLOUR, colour_is_unwanted, load_themes


class Appearance:
    def __init__(self, app: App[Any], configured: str | None) -> None:
        self._app = app
        self._configured = wanted = configured and configured.lower()
        self._read_files()
        # A theme whose file is broken is reported as such, and must not stop the start.
        if wanted and wanted not in self._themes and wanted not in self._problems:
            close = nearest(wanted, self._themes)
            fix = f"Did you mean {close!r}?" if close else f"Choose one of {', '.join(self._themes)}."
            raise UsageError(f"There is no theme {wanted!r}. {fix}")
        self._app.register_theme(NO_COLOUR)
        if colour_is_unwanted():
            self._app.theme = NO_COLOUR.name
        else:
            self._app.theme = next(
                name for name in (wanted, remembered_theme(), DEFAULT) if name in self._themes
            )

    def report_problems(self) -> None:
        for problem in self._problems.values():
            self._app.notify(literal(problem).plain, title="Theme skipped", severity="warning", markup=False)

    async def choose(self) -> None:
        """Each theme is worn as the cursor passes it. The files are read afresh, in case of an edit."""
        from cockpit.ui.dialogs.questions import Picker
        from cockpit.ui.widgets.rows import Column

        self._read_files()
        self.report_problems()
        names = list(self._themes)
        before = self._app.theme if self._app.theme in names else DEFAULT
        columns: list[Column[str]] = [
            Column("", literal, 16),
            Column("", lambda name: literal(self._themes[name].description, MUTED), grow=1),
        ]
        picker = Picker("Theme", names, columns, words=str, start_at=names.index(before), on_move=self._wear)
        chosen = await self._app.push_screen_wait(picker)
        self._wear(chosen or before)
        if chosen:
            remember_theme(chosen)
            if self._configured and chosen != self._configured:
                self._app.notify("Your config sets `theme`, and that one returns at the next start.")

    def _wear(self, name: str) -> None:
        if name == self._app.theme:
            self._app.refresh_css(animate=False)
        self._app.theme = name

    def _read_files(self) -> None:
        themes = load_themes()
        self._themes, self._problems = themes.files, themes.problems
        for name, file in themes.files.items():
            self._app.register_theme(file.as_theme(name))
