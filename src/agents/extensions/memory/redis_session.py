from agents._fallback import add_fallback
from batonpass.sessions.redis import RedisSession

__all__ = ["RedisSession"]

add_fallback(__name__)
