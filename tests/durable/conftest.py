from contextlib import closing

import pytest

from batonpass import RunQueue


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "runs.db")
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def store(url):
    with closing(RunQueue(url, lease_seconds=2)) as store:
        yield store
