import pytest

from batonpass.sessions.database import open_database
from batonpass.sessions.encrypted import EncryptedSession


@pytest.fixture(params=["sqlite", "redis", "postgres"])
def url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "sessions.db")
    return request.getfixturevalue(f"{request.param}_url")


@pytest.fixture
async def open_id(url):
    """Makes a new session object for an id, as another request or process would."""
    async with open_database(url) as opener:
        yield opener


@pytest.fixture(params=["plain", "encrypted"])
def make(request, open_id):
    def make(session_id="s", settings=None):
        session = open_id(session_id)
        if request.param == "encrypted":
            session = EncryptedSession(session_id, session, "a key")
        if settings:
            session.session_settings = settings
        return session

    return make
