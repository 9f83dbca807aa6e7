from agents._fallback import add_fallback
from batonpass.agent.docstring import DocstringStyle, FuncDocumentation, generate_func_documentation
from batonpass.agent.function_schema import FuncSchema, function_schema

__all__ = [
    "DocstringStyle",
    "FuncDocumentation",
    "FuncSchema",
    "function_schema",
    "generate_func_documentation",
]

add_fallback(__name__)
