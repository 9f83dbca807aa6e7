"""Reports on disk: the latest, kept beside the traces for the studio, and baselines."""

from __future__ import annotations

import os
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from batonpass.base import jsonio
from batonpass.base.errors import UserError
from batonpass.evals.report import VERSION, Report
from batonpass.tracing.local.trace_file import default_path

_KEPT = 50


def read_report(path: str | os.PathLike[str]) -> Report:
    """The report in a file that `batonpass eval --json` wrote."""
    try:
        saved = jsonio.decode(Path(path).read_bytes())  # which a shell may have made UTF-16
        if saved["version"] > VERSION:
            raise UserError(f"{path} is a report from a newer batonpass. Upgrade to read it.")
        report = msgspec.convert(saved, Report)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, TypeError, KeyError):
        report = None
    if not (report and report.outcomes):
        raise UserError(f"{path} is not a report. Make one with: batonpass eval ... --json > FILE")
    return report


class Archive:
    """The latest reports. `home` is the folder of the trace store."""

    def __init__(self, home: Path | None = None) -> None:
        self._folder = (home or default_path().parent) / "evals"

    def names(self) -> list[str]:
        """The latest first."""
        return sorted((path.stem for path in self._folder.glob("*.json")), reverse=True)

    def read(self, name: str) -> Report:
        if name not in self.names():
            raise UserError(f"There is no eval {name!r}. Only the latest {_KEPT} are kept.")
        return read_report(self._folder / f"{name}.json")

    def add(self, report: Report) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        stamp = f"{datetime.fromtimestamp(report.ended_at, UTC):%Y%m%d-%H%M%S-%f}-"
        # Only its owner can read such a file, and the studio never sees it half written.
        with tempfile.NamedTemporaryFile(dir=self._folder, prefix=stamp, delete=False) as file:
            file.write(jsonio.encode(report.to_json()))
        os.replace(file.name, f"{file.name}.json")
        for name in self.names()[_KEPT:]:
            (self._folder / f"{name}.json").unlink(missing_ok=True)
