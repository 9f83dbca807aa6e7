from agents._fallback import add_fallback
from batonpass.models.interface import Model, ModelProvider, ModelTracing

__all__ = ["Model", "ModelProvider", "ModelTracing"]

add_fallback(__name__)
