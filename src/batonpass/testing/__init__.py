"""Test agents without a provider: a model that answers from a script and records its calls."""

from batonpass.testing.assertions import assert_path, assert_tools
from batonpass.testing.model import ScriptedModel
from batonpass.testing.recording import RecordingModel, ReplayMismatch, ReplayModel
from batonpass.testing.script import (
    InvalidModelStep,
    ModelCall,
    ModelScriptError,
    ModelStep,
    ModelStepSpec,
    UnconsumedModelSteps,
    UnexpectedModelCall,
    assistant_message,
    function_call,
)
from batonpass.testing.session_contract import check_session_contract

__all__ = [
    "InvalidModelStep",
    "ModelCall",
    "ModelScriptError",
    "ModelStep",
    "ModelStepSpec",
    "RecordingModel",
    "ReplayMismatch",
    "ReplayModel",
    "ScriptedModel",
    "UnconsumedModelSteps",
    "UnexpectedModelCall",
    "assert_path",
    "assert_tools",
    "assistant_message",
    "check_session_contract",
    "function_call",
]
