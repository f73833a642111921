"""Whom the server answers, and with what."""

import shutil
import socket
from urllib.parse import urlsplit

import httpx
import pytest

import ganloom
from ganloom.studio.workspace import url_of


def client_of(studio):
    return httpx.Client(base_url=studio.url, trust_env=False)


@pytest.fixture(scope="module")
def folder(tiny_run, photo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("studio") / "runs"
    shutil.copytree(tiny_run, folder / "tiny #1")
    shutil.copy(photo, folder / "private.png")
    shutil.copy(photo, folder.parent / "outside.png")
    (folder / "tiny #1" / "link.png").symlink_to(folder.parent / "outside.png")
    return folder


@pytest.fixture(scope="module")
def client(folder):
    with ganloom.open_studio(folder, browser=False) as studio, client_of(studio) as client:
        yield client


def test_it_keeps_to_this_machine(client):
    config = client.get("config").json()
    assert (client.base_url.host, config["analytics_enabled"], config["stylesheets"]) == (
        "127.0.0.1",
        False,
        [],
    )
    assert client.get("").headers["content-security-policy"].startswith("default-src 'self' ")


def test_only_runs_and_results_are_served(client, folder):
    assert client.get(url_of(model := folder / "tiny #1" / "model.safetensors")).content == model.read_bytes()
    assert (
        "sandbox" in client.get(url_of(folder / "tiny #1" / "report.html")).headers["content-security-policy"]
    )
    for name in ("private.png", "tiny #1/link.png", "tiny #1/.lock", "tiny #1/../../outside.png"):
        assert client.get(url_of(folder / name).replace("..", "%2e%2e")).status_code == 403
    (uploaded,) = client.post("gradio_api/upload", files={"files": ("a.txt", b"text")}).json()
    for path in (
        f"file={uploaded}",
        f"file/{uploaded}",
        f"file={client.base_url}",
        f"proxy={client.base_url}",
    ):
        assert client.get(f"gradio_api/{path}").text.startswith("The studio serves only")


@pytest.mark.parametrize(
    "headers",
    [
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"origin": "http://localhost:1"},
        {"origin": "null"},
        {"host": "other.example"},
    ],
)
def test_other_pages_are_refused(client, headers):
    assert client.post("gradio_api/queue/join", json={}, headers=headers).status_code == 403
    assert client.get("config", headers=headers).status_code == 403


def test_a_link_on_another_page_opens_it(client):
    assert client.get("", headers={"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}).is_success


@pytest.mark.parametrize("options", [{"host": "0.0.0.0"}, {"host": "::"}, {"share": True, "password": ""}])
def test_other_machines_need_a_password(options, tmp_path, monkeypatch):
    monkeypatch.delattr("ganloom.studio.server.Workspace")  # so that nothing starts, even if this fails
    with pytest.raises(ganloom.InputError, match="needs a password"):
        ganloom.open_studio(tmp_path, **options)


def test_a_password_guards_the_page_and_the_files(folder):
    paths = ("config", url_of(folder / "tiny #1" / "log.txt"))
    with ganloom.open_studio(folder, browser=False, password="sésame") as studio, client_of(studio) as client:
        for password, status in (("sesame", 401), ("sésame", 200)):
            client.post("login", data={"password": password})
            assert [client.get(path).status_code for path in paths] == [status, status]


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ganloom.InputError, match=f"port {port}"):
            ganloom.open_studio(tmp_path, port=port, browser=False)


@pytest.mark.slow
def test_a_notebook_shows_it_in_the_cell_and_loads_no_torch(tmp_path):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    cells = ("import ganloom, sys\nganloom.open_studio()", "assert 'torch' not in sys.modules")
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    nbclient.execute(notebook, cwd=tmp_path, timeout=120)
    (shown,) = (output.data["text/html"] for output in notebook.cells[0].outputs if "data" in output)
    assert urlsplit(shown.partition('<iframe src="')[2]).hostname == "127.0.0.1"
