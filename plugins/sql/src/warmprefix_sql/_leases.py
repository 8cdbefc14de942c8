"""Taking, renewing and releasing the right to write under a key."""

import atexit
import logging
import os
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from weakref import WeakSet, ref

from sqlalchemy import Connection, Executable, bindparam, delete, select, update

from warmprefix import ConflictError, StorageError
from warmprefix.toolkit import on_fork

from ._database import BusyError, Database
from ._schema import check_version, leases

_RENEWALS_IN_A_LEASE = 3
_PATIENCE_TO_TAKE = 1.0

logger = logging.getLogger("warmprefix")
_all_leases: WeakSet["Leases"] = WeakSet()


class Lease(NamedTuple):
    key: str
    holder: str
    process: int


class Leases:
    """One store's, in this process. A thread renews each for as long as its owner has not been dropped."""

    def __init__(self, database: Database, seconds: float) -> None:
        self._database = database
        self._seconds = seconds
        self._start_afresh()
        _all_leases.add(self)

        expires = database.now + seconds
        is_ours = (leases.c.key == bindparam("our_key")) & (leases.c.holder == bindparam("our_holder"))
        new = database.insert(leases).values(key=bindparam("our_key"), holder=bindparam("our_holder"), expires=expires)
        self._find = select(leases.c.key).where(leases.c.key == bindparam("our_key"), leases.c.expires > database.now)
        ours = {"holder": new.excluded.holder, "expires": new.excluded.expires}
        replacing = partial(new.on_conflict_do_update, index_elements=[leases.c.key], set_=ours)
        self._take = replacing(where=leases.c.expires <= database.now).execution_options(preserve_rowcount=True)
        self._seize = replacing()
        self._renew = update(leases).where(is_ours).values(expires=expires)
        self._release = delete(leases).where(is_ours)
        self._revoke = delete(leases).where(leases.c.key == bindparam("our_key"))
        # One row that is locked must not hold up the renewal of all the others.
        unlocked = select(leases.c.key).where(is_ours).with_for_update(skip_locked=True)
        is_free = leases.c.key.in_(unlocked.correlate(None))
        self._renew_if_free = self._renew.where(is_free)
        self._release_if_free = self._release.where(is_free)

    def _start_afresh(self) -> None:
        self._lock = threading.Lock()
        self._owners: dict[Lease, Callable[[], object]] = {}
        self._is_renewing = False

    def take(self, key: str, owner: object) -> Lease | None:
        """None if another has it."""
        lease = Lease(key, secrets.token_hex(16), os.getpid())
        with self._database.connected() as connection:  # Those who wait take no lock.
            check_version(connection, self._database.name)
            if connection.execute(self._find, _parameters(lease)).first():
                return None
        try:
            with self._database.writing(_PATIENCE_TO_TAKE) as connection:
                if not connection.execute(self._take, _parameters(lease)).rowcount:
                    return None
        except BusyError:
            return None
        self._keep_renewing(lease, owner)
        return lease

    def renew(self, connection: Connection, lease: Lease, name: str) -> None:
        """One that has run out is still good if nobody has taken it. Until the transaction ends, nobody can."""
        self._change(connection, self._renew, lease, name)

    def release(self, connection: Connection, lease: Lease, name: str) -> None:
        self._change(connection, self._release, lease, name)

    def revoke(self, connection: Connection, key: str) -> None:
        """Whoever has it. Taking it first waits for an append, and keeps out an opening, until the transaction ends."""
        for statement in (self._seize, self._revoke):
            connection.execute(statement, _parameters(Lease(key, "", os.getpid())))
        for lease in list(self._owners):
            if lease.key == key:
                self.stop_renewing(lease)

    def _change(self, connection: Connection, statement: Executable, lease: Lease, name: str) -> None:
        if lease.process != os.getpid():
            raise StorageError(f"{name} belongs to the parent process. In a child, go on with chat.fork().")
        if not connection.execute(statement, _parameters(lease)).rowcount:
            raise ConflictError(
                f"{name} was deleted, or its lease ran out and another writer took it. Nothing was kept. "
                "Close this conversation, and open it again."
            )

    def stop_renewing(self, lease: Lease) -> None:
        self._owners.pop(lease, None)

    def release_later(self, lease: Lease) -> None:
        """As for an owner that was dropped."""
        if lease in self._owners:
            self._owners[lease] = lambda: None

    def _keep_renewing(self, lease: Lease, owner: object) -> None:
        with self._lock:
            self._owners[lease] = ref(owner)
            if not self._is_renewing:
                threading.Thread(target=self._renew_while_held, name="warmprefix-leases", daemon=True).start()
                self._is_renewing = True

    def _renew_while_held(self) -> None:
        while True:
            time.sleep(self._seconds / _RENEWALS_IN_A_LEASE)
            with self._lock:
                owners = self._owners.copy()
                if not owners:
                    self._is_renewing = False
                    return
            dropped = {lease for lease, owner in owners.items() if owner() is None}
            try:
                self._run_for_each(self._renew_if_free, owners.keys() - dropped)
                self._release_all(dropped)
            except StorageError as error:
                logger.warning("Leases were not renewed. %s", error)

    def _release_all(self, held: set[Lease]) -> None:
        self._run_for_each(self._release_if_free, held)
        for lease in held:
            self.stop_renewing(lease)

    def _run_for_each(self, statement: Executable, held: set[Lease]) -> None:
        if held:
            with self._database.writing() as connection:
                connection.execute(statement, [_parameters(lease) for lease in sorted(held)])

    def release_all(self) -> None:
        with suppress(StorageError):  # Then they lapse.
            self._release_all(set(self._owners))
        self._owners.clear()


def _parameters(lease: Lease) -> dict[str, str]:
    return {"our_key": lease.key, "our_holder": lease.holder}


@atexit.register
def _release_at_exit() -> None:
    for each in list(_all_leases):
        each.release_all()


def _leave_parents_leases() -> None:
    for each in list(_all_leases):
        each._start_afresh()


on_fork(_leave_parents_leases)
