from types import SimpleNamespace

import pytest

from cockpit.ui.widgets import guard


@pytest.fixture
def clock(monkeypatch):
    """The guard's clock, which moves only when a test moves it. A loaded machine then changes nothing."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(guard, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.fixture(autouse=True)
def quick_eyes(request, monkeypatch):
    """Tests that are not about the guard need not wait it out."""
    if "clock" not in request.fixturenames:
        monkeypatch.setattr(guard, "SEEN_AFTER", 0.01)
