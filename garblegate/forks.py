"""A forked child inherits every lock and queue of its parent, but none of the threads that would release them."""

import os
from typing import Protocol
from weakref import WeakSet


class HasThreads(Protocol):
    def after_fork(self) -> None:
        """Drops whatever another thread was in the middle of. It runs in the child, before any other code."""


_owners: WeakSet[HasThreads] = WeakSet()


def renew_after_fork(owner: HasThreads) -> None:
    _owners.add(owner)


def _renew_all() -> None:
    for owner in list(_owners):
        owner.after_fork()


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_child=_renew_all)
