from agents._fallback import add_fallback
from batonpass.cli.repl import run_demo_loop

__all__ = ["run_demo_loop"]

add_fallback(__name__)
