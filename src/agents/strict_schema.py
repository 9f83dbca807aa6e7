from agents._fallback import add_fallback
from batonpass.agent.strict_schema import ensure_strict_json_schema, resolve_ref

__all__ = ["ensure_strict_json_schema", "resolve_ref"]

add_fallback(__name__)
