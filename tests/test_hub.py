"""hf:// names, with the hub's own client against a small local server."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from huggingface_hub import HfApi, constants, file_download

import ganloom
from ganloom.recipes.stylegan2.recipe import StyleGAN2Recipe
from ganloom.weights.hub import located, located_original

FILES = {
    "me/ours": {"main": ["model.safetensors"], "refs/pr/1": ["model.safetensors", "a/b.pt"], "a/b": ["c.pt"]},
    "me/one": {"main": ["README.md", "network.pkl"]},
    "me/many": {"main": ["README.md", "a.pkl", "parts/Gs.pth", "parts/0/netG.pth"]},
}
REFUSALS = {
    "me/gated": (403, "GatedRepo"),
    "me/down": (501, ""),
    "me/forbidden": (403, ""),
}


class Hub(BaseHTTPRequestHandler):
    """A file's content is its revision and its name."""

    def do_GET(self):
        owner, name, action, revision, *file = map(
            unquote, self.path.partition("?")[0].removeprefix("/api/models")[1:].split("/")
        )
        repository, file = f"{owner}/{name}", "/".join(file)
        if repository not in FILES:
            return self.answer(*REFUSALS.get(repository, (401, "RepoNotFound")))
        commits = {f"{n:040}": own for n, own in enumerate(FILES[repository])}
        if (revision := commits.get(revision, revision)) not in FILES[repository]:
            return self.answer(404, "RevisionNotFound")
        files, commit = FILES[repository][revision], f"{list(FILES[repository]).index(revision):040}"
        if action == "tree":
            return self.answer(
                200, body=json.dumps([{"type": "file", "path": f, "size": 1, "oid": "0"} for f in files])
            )
        if file not in files:
            return self.answer(404, "EntryNotFound")
        return self.answer(200, body=f"{revision} {file}", commit=commit)

    do_HEAD = do_GET

    def answer(self, status, code="", body="", commit=""):
        self.send_response(status)
        headers = {"X-Error-Code": code, "X-Repo-Commit": commit, "ETag": body.encode().hex()[:100]}
        for name, value in (*headers.items(), ("Content-Length", str(len(body)))):
            if value:
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode() * (self.command == "GET"))

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": address,
            "HUGGINGFACE_CO_URL_TEMPLATE": address + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            for module in (constants, file_download):  # earlier versions copy some into the latter
                monkeypatch.setattr(module, name, value, raising=False)
        assert file_download.hf_hub_url("me/ours", "file").startswith(address)  # so that nothing goes out
        monkeypatch.setattr("huggingface_hub.list_repo_files", HfApi(address).list_repo_files)
        monkeypatch.setattr("time.sleep", lambda _: None)  # between the client's retries
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("hf://me/ours", "main model.safetensors"),
        ("hf://me/ours@refs/pr/1", "refs/pr/1 model.safetensors"),
        ("hf://me/ours@refs/pr/1/a/b.pt", "refs/pr/1 a/b.pt"),
        ("hf://me/ours@a%2Fb/c.pt", "a/b c.pt"),
    ],
)
def test_a_revision_may_hold_slashes(name, content):
    assert located(name).read_text() == content


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("hf://me/typo", "no such model"),
        ("hf://me/gated", "is gated. Ask for access at http.*/me/gated"),
        ("hf://me/ours@v9", "no revision v9"),
        ("hf://me/one", "no file model.safetensors"),
        ("hf://me/forbidden", "refuses access"),
        ("hf://me/down", "cannot be reached"),
    ],
)
def test_each_failure_has_its_own_message(name, cause):
    with pytest.raises(ganloom.InputError, match=f"Cannot fetch {name}: .*{cause}"):
        ganloom.load(name)


def test_without_the_hub_only_the_cache_serves(hub, monkeypatch):
    file = located_original("hf://me/one/network.pkl")
    hub.shutdown()
    hub.server_close()
    assert located_original("hf://me/one/network.pkl") == file
    for find in (located, located_original):
        with pytest.raises(ganloom.InputError, match="cannot be reached"):
            find("hf://me/ours")
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(ganloom.InputError, match="HF_HUB_OFFLINE"):
        located("hf://me/ours")


@pytest.mark.parametrize("name", ["hf://me/one", "hf://me/one/network.pkl"])
def test_weights_are_imported_from_the_hub(name, tiny_run, tmp_path, monkeypatch):
    seen = []

    def convert(path):
        seen.append(path.read_text())
        return ganloom.load(tiny_run), {}

    monkeypatch.setattr(StyleGAN2Recipe, "import_model", staticmethod(convert))
    ganloom.import_model("stylegan2", name, tmp_path / "new.safetensors")
    assert seen == ["main network.pkl"]


def test_several_files_of_weights_are_fetched_only_as_a_named_folder():
    with pytest.raises(ganloom.InputError, match=r"as in hf://me/many/a\.pkl"):
        located_original("hf://me/many")
    assert (located_original("hf://me/many/parts") / "0" / "netG.pth").read_text() == "main parts/0/netG.pth"
    assert {file.name for file in located_original("hf://me/many/").iterdir()} == {"a.pkl", "parts"}
