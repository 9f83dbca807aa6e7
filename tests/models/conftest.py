from unittest.mock import Mock

import pytest

from batonpass.models import defaults
from batonpass.models.vendors import VENDORS
from batonpass.tracing import TracingProcessor, add_trace_processor, remove_trace_processor
from tests.models.kit import ADAPTERS, KEY, run_plain, run_streamed
from tests.support.mock_server import MockServer


@pytest.fixture
def server():
    with MockServer() as server:
        yield server


@pytest.fixture(params=[run_plain, run_streamed], ids=["plain", "streamed"])
def run(request):
    return request.param


@pytest.fixture(params=ADAPTERS)
def model(request, server):
    """The same server, through each wire format."""
    return ADAPTERS[request.param]("m", base_url=server.url, api_key=KEY)


@pytest.fixture
def vendors(server, monkeypatch):
    """Points every prefix at its own path of the server, with its own key."""
    for prefix, vendor in VENDORS.items():
        monkeypatch.setenv(vendor.url_variable, server.url.replace("/v1", f"/{prefix}"))
        monkeypatch.setenv(vendor.key_variables[0], f"key-of-{prefix}")


@pytest.fixture(autouse=True)
def own_defaults(monkeypatch):
    monkeypatch.setattr(defaults, "chosen", type(defaults.chosen)())


@pytest.fixture
def spans():
    """The spans that end during the test."""
    ended = []
    processor = Mock(TracingProcessor, on_span_end=ended.append)
    add_trace_processor(processor)
    yield ended
    remove_trace_processor(processor)
