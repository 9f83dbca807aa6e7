"""Names, downloads and the cache, against a loopback stand-in for Hugging Face."""

import asyncio
import hashlib
import json
from dataclasses import dataclass, field

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from batonpass import Agent, Runner, UserError
from batonpass.models.local import LocalModel
from batonpass.models.local.convert import convert
from tests.support.llama import write_tiny_model

COMMIT = "0" * 40


@dataclass
class Hub:
    """Serves `files` as the repository acme/model."""

    files: dict[str, bytes] = field(default_factory=dict)
    downloads: list[str] = field(default_factory=list)
    stall: bool = False
    stalled: asyncio.Event = field(default_factory=asyncio.Event)

    async def listing(self, request):
        entry = {"type": "file", "oid": COMMIT}
        files = self.files.items()
        return web.json_response([entry | {"path": n, "size": len(body)} for n, body in files])

    async def file(self, request):
        name = request.match_info["name"]
        body = self.files[name]
        headers = {"ETag": hashlib.sha256(body).hexdigest(), "X-Repo-Commit": COMMIT}
        if request.method == "GET":
            self.downloads.append(name)
            if self.stall and name.endswith(".safetensors"):
                reply = web.StreamResponse(headers=headers | {"Content-Length": str(len(body))})
                await reply.prepare(request)
                await reply.write(body[: len(body) // 2])
                self.stalled.set()
                await asyncio.Future()
        return web.Response(body=body, headers=headers)

    async def unknown(self, request):
        return web.Response(status=404, headers={"X-Error-Code": "RepoNotFound"})

    def publish(self, folder):
        self.files = {file.name: file.read_bytes() for file in folder.iterdir()}


@pytest.fixture
async def hub(cache, tmp_path, monkeypatch):
    hub, app = Hub(), web.Application()
    app.router.add_get("/api/models/acme/model/tree/main", hub.listing)
    app.router.add_get("/acme/model/resolve/{revision}/{name:.+}", hub.file)
    app.router.add_get("/{other:.*}", hub.unknown)
    async with TestServer(app) as server:
        monkeypatch.setenv("HF_ENDPOINT", str(server.make_url("")).rstrip("/"))
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        yield hub


@pytest.fixture
def gguf(tmp_path):
    convert(write_tiny_model(tmp_path / "source"), tmp_path / "tiny.gguf")
    return tmp_path / "tiny.gguf"


async def answers(name, **options):
    model = LocalModel(name, **options)
    try:
        result = await Runner.run(Agent(name="A", model=model, output_type=bool), "Hi")
    finally:
        await model.close()
    return isinstance(result.final_output, bool)


async def test_two_processes_download_once_and_later_ones_need_no_network(
    hub, cache, tmp_path, monkeypatch
):
    hub.publish(write_tiny_model(tmp_path / "source"))
    both = [answers("local/acme/model", context_tokens=size) for size in (512, 1024)]
    assert await asyncio.gather(*both) == [True, True]
    assert sorted(hub.downloads) == sorted(hub.files)
    assert {file.name for file in cache.iterdir()} <= {"acme--model.gguf", "acme--model.lock"}
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert await answers("local/acme/model")


async def test_an_interrupted_download_leaves_nothing_broken(hub, cache, tmp_path):
    hub.publish(write_tiny_model(tmp_path / "source"))
    hub.stall, model = True, LocalModel("local/acme/model")
    loading = asyncio.create_task(model.load())
    await hub.stalled.wait()
    await model.close()  # kills the process that downloads
    with pytest.raises(UserError):
        await loading
    assert not list(cache.glob("*.gguf"))
    hub.stall = False
    assert await answers("local/acme/model")


@pytest.mark.parametrize(
    "name, expected",
    [("local/acme/model", "m-Q4_K_M.gguf"), ("local/acme/model/big/m-F16.gguf", "big/m-F16.gguf")],
)
async def test_a_gguf_repository_gives_one_file(hub, gguf, name, expected):
    builds = ["big/m-F16.gguf", "m-Q8_0.gguf", "mmproj-Q4_K_M.gguf", "m-Q4_K_M.gguf"]
    hub.files = dict.fromkeys(builds, gguf.read_bytes())
    assert await answers(name)
    assert hub.downloads == [expected]


@pytest.mark.parametrize(
    "files, problem",
    [
        (["a.gguf", "b.gguf"], r"several GGUF files.*local/acme/model/a\.gguf"),
        (["m-Q8_0-00001-of-00002.gguf"], "in parts"),
        (["README.md"], "no model.safetensors"),
    ],
)
async def test_a_repository_with_no_clear_model_is_refused(hub, files, problem):
    hub.files = dict.fromkeys(files, b"")
    with pytest.raises(UserError, match=problem):
        await answers("local/acme/model")
    assert hub.downloads == []


async def test_an_unknown_repository_is_named(hub):
    with pytest.raises(UserError, match=r"'acme/typo'.*Hugging Face has no such"):
        await answers("local/acme/typo")


async def test_no_network_is_explained(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(UserError, match=r"download failed.*HF_ENDPOINT"):
        await answers("local/acme/model")


async def test_another_architecture_is_refused_before_its_weights_are_fetched(hub, tmp_path):
    hub.publish(write_tiny_model(tmp_path / "source", model_type="gpt2"))
    with pytest.raises(UserError, match=r"architecture 'gpt2'.*GGUF"):
        await answers("local/acme/model")
    assert "model.safetensors" not in hub.downloads


@pytest.mark.parametrize(
    "change, problem",
    [
        ({"model_type": "granitemoehybrid", "layer_types": ["mamba"]}, "Mamba"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "scaled position"),
        ({"rope_parameters": {"rope_type": "yarn"}}, "scaled position"),
        ({"quantization_config": {"bits": 4}}, "quantized"),
    ],
)
def test_what_would_convert_wrongly_is_refused(tmp_path, change, problem):
    with pytest.raises(UserError, match=problem):
        convert(write_tiny_model(tmp_path / "source", **change), tmp_path / "out.gguf")


async def test_a_changed_folder_is_converted_again(cache, tmp_path):
    folder = write_tiny_model(tmp_path / "source")
    assert await answers(f"local/{folder}")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "gpt2"}))
    with pytest.raises(UserError, match="gpt2"):
        await answers(f"local/{folder}")


async def test_a_file_is_used_where_it_is(hub, cache, gguf, monkeypatch):
    gguf.rename(gguf.with_name("小 模型.gguf"))
    monkeypatch.chdir(gguf.parent)
    assert await answers("local/小 模型.gguf")
    assert not cache.exists()


@pytest.mark.parametrize(
    "damage, problem",
    [
        (lambda file: file.unlink(), "no GGUF file or model folder at"),
        (lambda file: file.write_text("<html>"), "not a GGUF file"),
        (lambda file: file.write_bytes(file.read_bytes()[:-5000]), "corrupted or incomplete"),
    ],
)
async def test_a_bad_file_is_explained(hub, gguf, damage, problem):
    damage(gguf)
    with pytest.raises(UserError, match=problem):
        await answers(f"local/{gguf}")
