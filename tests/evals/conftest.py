import pytest

from tests.support.obedient import Shop
from tests.support.traced_desk import store  # noqa: F401


@pytest.fixture
def shop(store):  # noqa: F811
    return Shop()
