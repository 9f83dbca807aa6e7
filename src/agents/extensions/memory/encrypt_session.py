from agents._fallback import add_fallback
from batonpass.sessions.encrypted import EncryptedSession

__all__ = ["EncryptedSession"]

add_fallback(__name__)
