import gc

import pytest

from cockpit.ui.keys import prose


@pytest.fixture(autouse=True)
def fewer_collections():
    """At the usual pace, a quarter of the time of these tests goes to scanning widgets for cycles."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    yield
    gc.set_threshold(*usual)


@pytest.fixture(autouse=True)
def quick_fingers(request, monkeypatch):
    """Tests that are not about typing need not wait to see whether a letter stands alone."""
    if not getattr(request.module, "REAL_RHYTHM", False):
        monkeypatch.setattr(prose, "HOLD", 0)
