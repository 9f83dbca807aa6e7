"""Anthropic's Messages API."""

from batonpass.models.anthropic.anthropic_model import AnthropicModel

__all__ = ["AnthropicModel"]
