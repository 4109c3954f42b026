"""A stored session's settings, read tolerantly: a key that Cockpit has dropped must not lock it away."""

import msgspec

from cockpit.config.launch import is_for_base_url
from cockpit.config.settings import Settings
from cockpit.protocol.errors import CockpitError, UsageError
from cockpit.state import SessionState


def refuse_if_imported(state: SessionState) -> None:
    if state.started and state.started.imported_from:
        raise UsageError(
            f"Session {state.id} was imported, so it can only be replayed, searched and exported."
        )


def unknown_settings(state: SessionState) -> list[str]:
    return [key for key in state.settings if key not in Settings.__struct_fields__]


def settings_of(state: SessionState) -> Settings:
    """As the session was last run, with the mode and the model that it ended on."""
    refuse_if_imported(state)
    if not state.started:
        raise UsageError("That session ended before anything was recorded. Start a new one.")
    known = {key: value for key, value in state.settings.items() if key not in unknown_settings(state)}
    try:
        settings = msgspec.convert(known, Settings)
    except msgspec.ValidationError as error:
        raise CockpitError(
            f"Cannot read the settings of session {state.id}: {error}. Upgrade Cockpit."
        ) from None
    if not is_for_base_url(state.model, settings):
        settings = msgspec.structs.replace(settings, base_url=None, api_key_env=None)
    return msgspec.structs.replace(
        settings,
        workspace=state.workspace,
        mode=state.mode,
        model=state.model or None,
    )
