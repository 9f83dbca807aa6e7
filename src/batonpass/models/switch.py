"""A process-wide switch that keeps tests away from real models."""

from batonpass.base.errors import RunAborted

_allowed = True


class ModelRequestForbidden(RunAborted):
    """A real model was about to be called while such requests were switched off."""


def set_model_requests_allowed(allowed: bool) -> bool:
    """Allows or forbids requests through every built-in adapter. Returns the earlier setting."""
    global _allowed
    earlier, _allowed = _allowed, allowed
    return earlier


def check_requests_allowed(model: str) -> None:
    if not _allowed:
        raise ModelRequestForbidden(
            f"A request to the model {model!r} was stopped, as real model requests are forbidden. "
            "Use a ScriptedModel or a recording, or call set_model_requests_allowed(True)."
        )
