"""The process that scans for a regular expression: an order on stdin, then a hit a line on stdout."""

import os
import signal
import sys
from contextlib import closing
from pathlib import Path

import msgspec

from cockpit.store.database import connect
from cockpit.store.errors import StoreError, explained
from cockpit.store.scan import scan
from cockpit.store.search import Order


def main() -> None:
    order = msgspec.json.decode(sys.stdin.buffer.read(), type=Order)

    def end_if_orphaned(*_: object) -> None:
        if os.getppid() != order.parent:
            os._exit(1)

    # `re` attends to signals even in the middle of a match.
    signal.signal(signal.SIGALRM, end_if_orphaned)
    signal.setitimer(signal.ITIMER_REAL, 0.5, 0.5)
    path = Path(os.fsdecode(order.path))
    try:
        with explained(path), closing(connect(path)) as db:
            for hit in scan(db, order.query, order.live):
                if hit:
                    sys.stdout.buffer.write(msgspec.json.encode(hit) + b"\n")
                else:
                    sys.stdout.buffer.flush()
    except StoreError as error:
        sys.exit(str(error))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


if __name__ == "__main__":
    main()
