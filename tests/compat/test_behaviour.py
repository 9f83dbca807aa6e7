"""Every scenario looks the same on both SDKs, but for the differences that are documented."""

import importlib
import pkgutil
import re
from functools import cache
from pathlib import Path

import pytest

from tests.compat import scenarios
from tests.compat.differences import KNOWN, diff, known_differences, read_known
from tests.compat.lab import SCENARIOS

PAGE = Path(__file__).parents[2] / "docs" / "differences.md"

for each in pkgutil.iter_modules(scenarios.__path__):
    importlib.import_module(f"{scenarios.__name__}.{each.name}")


@pytest.fixture(scope="module")
def played(observe):
    @cache
    def play(module):
        running = [observe(sdk, "play", module) for sdk in ("reference", "batonpass")]
        reference, ours = (wait() for wait in running)
        found = {name: diff(reference[name], ours[name]) for name in ours}
        return reference, ours, found, known_differences(module, found)

    return play


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(played, name):
    reference, ours, found, known = played(name.partition(".")[0])
    for seen in [*reference[name].values(), *ours[name].values()]:
        assert "crash" not in seen
    assert found[name] == known.get(name, "")


def test_each_known_difference_has_a_scenario_and_a_row_on_the_page():
    rows = set(re.findall(r"^\| (.+?) \|", PAGE.read_text(encoding="utf-8"), re.MULTILINE))
    for path in KNOWN.iterdir():
        for name, known in read_known(path.stem).items():
            assert name in SCENARIOS or path.stem == "surface"
            assert set(known.rows) <= rows, name
