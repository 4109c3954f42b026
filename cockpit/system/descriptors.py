"""File descriptors that close themselves."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def closed_after(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
