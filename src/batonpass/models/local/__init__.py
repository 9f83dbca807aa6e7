"""The embedded model: llama.cpp on this machine, with no key and no server to set up."""

from batonpass.models.local.local_model import LocalModel

__all__ = ["LocalModel"]
