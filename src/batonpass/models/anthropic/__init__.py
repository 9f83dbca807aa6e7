"""Anthropic's Messages API."""

from batonpass.models.anthropic.model import AnthropicModel

__all__ = ["AnthropicModel"]
