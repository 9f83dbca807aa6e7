from agents._fallback import add_fallback
from batonpass.testing.script import (
    InvalidModelStep,
    ModelCall,
    ModelResponder,
    ModelScriptError,
    ModelScriptItem,
    ModelStep,
    ModelStepReason,
    ModelStepSpec,
    ModelStreamFactory,
    UnconsumedModelSteps,
    UnexpectedModelCall,
    assistant_message,
    function_call,
)
from batonpass.testing.scripted_model import ScriptedModel

__all__ = [
    "InvalidModelStep",
    "ModelCall",
    "ModelResponder",
    "ModelScriptError",
    "ModelScriptItem",
    "ModelStep",
    "ModelStepReason",
    "ModelStepSpec",
    "ModelStreamFactory",
    "ScriptedModel",
    "UnconsumedModelSteps",
    "UnexpectedModelCall",
    "assistant_message",
    "function_call",
]

add_fallback(__name__)
