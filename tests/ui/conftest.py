import gc

import pytest


@pytest.fixture(autouse=True)
def fewer_collections():
    """At the usual pace, a quarter of the time of these tests goes to scanning widgets for cycles."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    yield
    gc.set_threshold(*usual)
