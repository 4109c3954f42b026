"""The checkpoints' store as tests look at it, spoil it and prune it."""

import hashlib
from contextlib import closing

from cockpit.workspace.snapshots.storage.objects import ObjectStore
from cockpit.workspace.snapshots.storage.prune import Pruner


def blobs(root):
    with closing(ObjectStore(root, only_reading=True)) as store:
        return dict(store.packs.locations())


def damage(root, contents):
    """Flips a bit in the stored copy of a small file."""
    with closing(ObjectStore(root, only_reading=True)) as store:
        location = store.packs.find(hashlib.sha256(contents).digest())
        pack = store.packs.files()[location.pack]
    data = bytearray(pack.read_bytes())
    data[location.start + location.length // 2] ^= 1
    pack.write_bytes(data)


def prune_checkpoints(root, gone):
    """Returns the size of the saved contents that went."""
    pruner = Pruner(root)
    with pruner.held():
        pruner.apply(sweep := pruner.plan(gone))
    return sweep.contents_size
