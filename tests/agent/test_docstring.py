import pytest

from batonpass.agent.docstring import generate_func_documentation


def read(text, style=None):
    def func(): ...

    func.__doc__ = f"\n{text}"
    docs = generate_func_documentation(func, style)
    return docs.description, docs.param_descriptions


BOTH = {"a": "First.", "b": "Second,\nat length."}


@pytest.mark.parametrize(
    "text",
    [
        "Adds.\n\nArgs:\n    a: First.\n    b: Second,\n        at length.\n\nReturns:\n    Sum.",
        "Adds.\nArgs:\n  a (int, optional): First.\n  *b: Second,\n    at length.",
        "Adds.\n\n参数：\n    a：First.\n    b（整数）：Second,\n        at length.",
        "Adds.\n\nParameters\n---\na : int\n    First.\nb\n    Second,\n    at length.\n\n"
        "Returns\n---\nint\n    Sum.",
        "Adds.\n\n:param a: First.\n:type a: int\n:param int b: Second,\n    at length.",
    ],
    ids=["google", "tight", "chinese", "numpy", "sphinx"],
)
def test_each_style_is_detected(text):
    assert read(text) == ("Adds.", BOTH)


@pytest.mark.parametrize(
    ("text", "description", "parameters"),
    [
        ("", None, None),
        ("Args:\n    a: x", None, {"a": "x"}),
        ("One.\n\nTwo: three.", "One.\n\nTwo: three.", None),
        ("One.\n\nNote:\n    aside\n\nArgs:\n    a: x", "One.", {"a": "x"}),
        ("One.\n\nArgs:\n    None\n    a - x\n    b: see: y", "One.", {"b": "see: y"}),
        ("One.\n\nArgs:\na: x", "One.\n\nArgs:\na: x", None),
        ("One.\n```\n\nArgs:\n    a: x\n```", "One.\n```\n\nArgs:\n    a: x\n```", None),
        ("One.\n\nParameters\n---\na, b : int\n    x", "One.", {"a": "x", "b": "x"}),
        ("See\n:func:`f`.\n\n:param a: x", "See\n:func:`f`.", {"a": "x"}),
    ],
)
def test_odd_docstrings(text, description, parameters):
    assert read(text) == (description, parameters)


def test_a_given_style_is_the_only_one_read():
    assert read("One.\n\n:param a: x", "google") == ("One.\n\n:param a: x", None)
    with pytest.raises(ValueError, match="google"):
        read("One.", "epydoc")
