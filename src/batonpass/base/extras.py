"""Optional dependencies: a missing one is reported with the command that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wraps the imports of the packages that `extra` installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{feature} needs the {extra!r} extra, as {error.name!r} is not installed. "
            f'In a clone of batonpass, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
