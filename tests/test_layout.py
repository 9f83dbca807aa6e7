"""A name in a traceback or a search leads to one place."""

import ast
from collections import Counter
from pathlib import Path

FILES = list((Path(__file__).parents[1] / "src/batonpass").rglob("*.py"))


def repeated(names):
    return sorted(name for name, count in Counter(names).items() if count > 1)


def type_names(path):
    for node in ast.parse(path.read_text("utf-8")).body:
        if isinstance(node, ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.AnnAssign) and ast.unparse(node.annotation) == "TypeAlias":
            yield node.target.id


def test_no_two_files_share_a_name():
    assert repeated(path.name for path in FILES) == ["__init__.py"]


def test_no_two_types_share_a_name():
    assert repeated(name for path in FILES for name in type_names(path)) == []
