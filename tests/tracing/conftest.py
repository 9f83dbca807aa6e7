from tests.support.traced_desk import store  # noqa: F401
