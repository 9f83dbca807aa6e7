"""A run's row and its records. What users wrote is JSON, encrypted if the run's session is."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from batonpass.base import jsonio
from batonpass.base.errors import RunNotFoundError, UserError
from batonpass.base.privacy import current_privacy
from batonpass.base.processes import has_died
from batonpass.durable.shared_history import fill_in_history

if TYPE_CHECKING:
    from batonpass.durable.run_database import Execute, TableRow
    from batonpass.journal.stored_format import Record
    from batonpass.sessions.cipher import Cipher

_MAX_ID_LENGTH = 255
SELECT = "SELECT *, expires > {now} AS leased FROM batonpass_runs"


def find(execute: Execute, run_id: str, *, lock: bool = False) -> TableRow | None:
    if not (isinstance(run_id, str) and 0 < len(run_id) <= _MAX_ID_LENGTH and run_id.isprintable()):
        raise UserError(f"A run_id is a string of 1 to {_MAX_ID_LENGTH} printable characters.")
    found = execute(f"{SELECT} WHERE run_id = :run_id {'{lock}' if lock else ''}", run_id=run_id)
    return found[0] if found else None


def existing(execute: Execute, run_id: str, *, lock: bool = False) -> TableRow:
    if run := find(execute, run_id, lock=lock):
        return run
    raise not_found(run_id)


def not_found(run_id: str) -> RunNotFoundError:
    return RunNotFoundError(f"The store has no run {run_id!r}. See `batonpass runs list`.")


def has_begun(run: TableRow) -> bool:
    """A row that has no input yet belongs to a call that has not been accepted."""
    return run["status"] != "new"  # type: ignore[no-any-return]


def insert(
    execute: Execute,
    run_id: str,
    status: str,
    session_id: str | None,
    cipher: Cipher | None,
    agent: str | None = None,
    request: Any = None,
) -> TableRow:
    """The new row, or the one that another process has just made."""
    execute(
        "INSERT INTO batonpass_runs "
        "(run_id, status, session_id, encrypted, agent, request, created, updated) "
        "VALUES (:run_id, :status, :session_id, :encrypted, :agent, :request, {now}, {now}) "
        "ON CONFLICT DO NOTHING",
        run_id=run_id,
        status=status,
        session_id=session_id,
        encrypted=cipher is not None,
        agent=agent,
        request=request and seal(request, cipher),
    )
    return existing(execute, run_id)


def update(execute: Execute, run: TableRow, **changes: Any) -> None:
    columns = ", ".join(f"{name} = :{name}" for name in changes)
    statement = f"UPDATE batonpass_runs SET {columns}, updated = {{now}} WHERE number = :number"
    execute(statement, number=run["number"], **changes)


def is_held(run: TableRow) -> bool:
    return bool(run["holder"] and run["leased"]) and not has_died(run["holder"])


def seal(value: Any, cipher: Cipher | None) -> str:
    data = jsonio.encode(value)
    return (cipher.encrypt(data) if cipher else data).decode()


def unseal(text: str, cipher: Cipher | None) -> Any:
    try:
        return jsonio.decode(cipher.decrypt(text.encode()) if cipher else text)
    except ValueError as error:
        raise _damaged(error) from None


def _damaged(how: object) -> UserError:
    return UserError(f"The stored run is damaged ({how}). Restore it from an unedited copy.")


def read_records(
    execute: Execute, run: TableRow, cipher: Cipher | None, start: int = 0
) -> list[Record]:
    rows = execute(
        "SELECT position, record FROM batonpass_entries WHERE run = :run AND position >= :start "
        "ORDER BY position",
        run=run["number"],
        start=start,
    )
    if rows and rows[-1]["position"] != start + len(rows) - 1:
        raise _damaged("an entry is missing")
    records = [unseal(row["record"], cipher) for row in rows]
    try:
        return [fill_in_history(execute, run, cipher, record) for record in records]
    except (LookupError, TypeError, ValueError, AttributeError):
        raise _damaged("some of the history that it refers to is missing") from None


def has_records(execute: Execute, run: TableRow) -> bool:
    return bool(execute("SELECT 1 FROM batonpass_entries WHERE run = :n LIMIT 1", n=run["number"]))


def seal_error(run: TableRow, error: Exception | None, cipher: Cipher | None) -> str | None:
    """None if the run is encrypted and there is no cipher, since an error may quote its text."""
    if error is None or (run["encrypted"] and not cipher):
        return None
    privacy, text = current_privacy.get(), f"{type(error).__name__}: {error}"
    mask = privacy.mask if privacy else None
    return seal(mask(text) if mask else text, cipher if run["encrypted"] else None)
