"""The manual's code and the examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.mock_server import MockServer, improvise

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")])
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n+)?```python\n(.*?)^```", re.MULTILINE | re.DOTALL)

# Runs a page's blocks in one module, as a notebook would.
NOTEBOOK = """
import ast, asyncio, sys, types

page = sys.modules["page"] = types.ModuleType("page")
with asyncio.Runner() as loop:
    for source in sys.argv[2:]:
        code = compile(source, sys.argv[1], "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if pending := eval(code, vars(page)):
            loop.run(pending)
"""


def blocks(page):
    """Each block is padded to its place in the page, so that tracebacks give the right line."""
    text = page.read_text(encoding="utf-8")
    found = [match for match in BLOCK.finditer(text) if not match[1]]
    return ["\n" * text.count("\n", 0, match.start(2)) + match[2] for match in found]


def name(path):
    return str(path.relative_to(ROOT))


@pytest.fixture
def python(tmp_path):
    def run(*arguments):
        model = {"OPENAI_API_KEY": "test", "OPENAI_BASE_URL": server.url}
        done = subprocess.run(
            [sys.executable, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | model | {"BATONPASS_HOME": str(tmp_path / "home")},
            input="y\n",
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr

    with MockServer(default=improvise) as server:
        yield run


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=name)
def test_code_blocks_run(page, python):
    python("-c", NOTEBOOK, page, *blocks(page))


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=name)
def test_example_runs(example, python):
    python(example)


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
