"""Test agents without a provider: scripted and replayed models, and assertions about runs."""

from batonpass.models.switch import ModelRequestForbidden, set_model_requests_allowed
from batonpass.testing.assertions import assert_path, assert_tools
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
from batonpass.testing.scripted_model import ScriptedModel
from batonpass.testing.session_contract import check_session_contract

__all__ = [
    "InvalidModelStep",
    "ModelCall",
    "ModelRequestForbidden",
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
    "set_model_requests_allowed",
]
