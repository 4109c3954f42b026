"""The dialogs of the panes. Each loads when it is first opened, so none of them delays the first frame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from textual.widget import Widget

    from cockpit.state import Command
    from cockpit.state.live import LiveSession
    from cockpit.ui.feeds.feed import Feed


def details(over: Widget, feed: Feed, session: LiveSession | None, n: int) -> None:
    from cockpit.ui.dialogs.command_details import CommandDetails

    over.app.push_screen(CommandDetails(feed, session, n))


def session_diff(over: Widget, session: LiveSession) -> None:
    from cockpit.ui.dialogs.session_changes import SessionChanges

    over.app.push_screen(SessionChanges(session))


def deny_with_reason(over: Widget, session: LiveSession, command: Command) -> None:
    from cockpit.ui.dialogs.prompts import DenyWithReason

    over.app.push_screen(DenyWithReason(session, command))


def switch_model(over: Widget, session: LiveSession) -> None:
    from cockpit.ui.dialogs.prompts import SwitchModel

    over.app.push_screen(SwitchModel(session))


def switch_mode(over: Widget, session: LiveSession) -> None:
    from cockpit.ui.dialogs.choices import SwitchMode

    over.app.push_screen(SwitchMode(session))


def grants(over: Widget, session: LiveSession) -> None:
    from cockpit.ui.dialogs.choices import Grants

    over.app.push_screen(Grants(session))


def edit(over: Widget, session: LiveSession, command: Command) -> None:
    from cockpit.ui.dialogs.edit_command import EditCommandDialog

    over.app.push_screen(EditCommandDialog(session, command))


def allow_always(over: Widget, session: LiveSession, command: Command) -> None:
    from cockpit.ui.dialogs.always import AllowAlwaysDialog

    over.app.push_screen(AllowAlwaysDialog(session, command))


def decide_batch(over: Widget, session: LiveSession, commands: Sequence[Command]) -> None:
    from cockpit.ui.dialogs.batch import DecideBatch

    over.app.push_screen(DecideBatch(session, commands))


def undo(over: Widget, session: LiveSession, to: int | None) -> None:
    from cockpit.ui.dialogs.undo_plan import ConfirmUndo

    over.app.push_screen(ConfirmUndo(session, to))
