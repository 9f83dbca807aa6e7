from agents._fallback import add_fallback
from batonpass.agent.handoff_filters import remove_all_tools
from batonpass.agent.nested_history import default_handoff_history_mapper, nest_handoff_history

__all__ = ["default_handoff_history_mapper", "nest_handoff_history", "remove_all_tools"]

add_fallback(__name__)
