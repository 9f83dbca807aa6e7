import pytest

from batonpass import Runner
from batonpass.models.local import LocalModel
from tests.support.llama import llama, start_or_skip, write_tiny_model  # noqa: F401


@pytest.fixture(scope="session")
def tiny(tmp_path_factory) -> LocalModel:
    folder = tmp_path_factory.mktemp("tiny")
    model = LocalModel(f"local/{write_tiny_model(folder / 'model')}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BATONPASS_CACHE", str(folder / "cache"))
        start_or_skip(model)
    return model


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of models."""
    monkeypatch.setenv("BATONPASS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "models-v1"


@pytest.fixture(params=["plain", "streamed"])
def run(request):
    async def streamed(*args, **options):
        result = Runner.run_streamed(*args, **options)
        async for _ in result.stream_events():
            pass
        return result

    return Runner.run if request.param == "plain" else streamed
