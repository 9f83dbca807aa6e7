from agents._fallback import add_fallback

add_fallback(__name__)
