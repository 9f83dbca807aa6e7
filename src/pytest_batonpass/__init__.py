"""The pytest plugin. It imports batonpass only for a test or an option that uses it."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from batonpass import Model


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("batonpass")
    forbid = "Fail any request to a real model, but in tests marked allow_model_requests."
    group.addoption("--forbid-model-requests", action="store_true", help=forbid)
    parser.addini("forbid_model_requests", forbid, type="bool", default=False)
    group.addoption(
        "--record-models",
        action="store_true",
        help="Call the real model for the recorded_model fixture, and replace its recordings.",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "allow_model_requests: this test may call a real model")
    if config.getoption("--forbid-model-requests") or config.getini("forbid_model_requests"):
        config.pluginmanager.register(_Forbidding())


@contextmanager
def _requests_allowed(allowed: bool) -> Iterator[None]:
    from batonpass.models.switch import set_model_requests_allowed

    earlier = set_model_requests_allowed(allowed)
    try:
        yield
    finally:
        set_model_requests_allowed(earlier)


class _Forbidding:
    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection(self) -> Iterator[None]:
        with _requests_allowed(False):  # a module may run an agent as it is imported
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        with _requests_allowed(item.get_closest_marker("allow_model_requests") is not None):
            yield


class _Verdict:
    """Hears whether the test's body passed, which a fixture is not told."""

    passed = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call":
            self.passed = report.passed


@pytest.fixture
def recorded_model(
    request: pytest.FixtureRequest, tmp_path: Path
) -> Iterator[Callable[..., Model]]:
    """`recorded_model("gpt-5")` replays this test's recording, which --record-models makes."""
    from batonpass.testing import RecordingModel, ReplayModel

    is_recording = request.config.getoption("--record-models")
    models: list[tuple[RecordingModel | ReplayModel, Path]] = []

    def make(model: Model | str | None = None) -> Model:
        path = _recording_path(request, len(models) + 1)
        if not (is_recording or path.exists()):
            pytest.fail(f"There is no recording {path}. Make it with --record-models.", False)
        draft = tmp_path / f"recording-{len(models)}.json"
        models.append((RecordingModel(model, draft) if is_recording else ReplayModel(path), path))
        return models[-1][0]

    request.config.pluginmanager.register(verdict := _Verdict())
    if is_recording:
        with _requests_allowed(True):
            yield make
    else:
        yield make
    request.config.pluginmanager.unregister(verdict)
    if not verdict.passed:
        return  # the earlier recording stays, and one failure is not reported twice
    for model, path in models:
        if isinstance(model, ReplayModel):
            model.assert_complete()
        else:
            model.path = path
            model.save()


def _recording_path(request: pytest.FixtureRequest, number: int) -> Path:
    """`recordings/<module>/<test>.json`, beside the test's file."""
    test = request.node.nodeid.partition("::")[2].replace("::", ".")
    name = re.sub(r"[^\w.-]+", "_", test)[:60]
    if name != test:  # parameters may hold anything, and must still get a file each
        name += f"{zlib.crc32(test.encode(errors='replace')):08x}"
    suffix = "" if number == 1 else f"-{number}"
    return request.path.parent / "recordings" / request.path.stem / f"{name}{suffix}.json"
