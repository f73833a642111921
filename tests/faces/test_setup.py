"""`ganloom faces setup`, against a local server that answers as the hub does."""

import hashlib
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch
from huggingface_hub import constants, file_download

from ganloom import InputError
from ganloom.faces.detecting.detector import Detector
from ganloom.faces.encoding.encoder_files import read_encoder
from ganloom.faces.installed import installed
from ganloom.faces.setting_up import PUBLISHED
from ganloom.nets.faces.mtcnn import networks
from tests.faces.encoding.encoder_graphs import blind_yunet, encoder_graph, written
from tests.support import run_here, shared

SFACE = PUBLISHED["encoder"].file
PINNED = dict(PUBLISHED)


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        files, name = self.server.files, self.path.rpartition("/")[2]
        is_known = any(self.path.startswith(f"/{p.repository}/resolve/") for p in PUBLISHED.values())
        content = files.get(name, b"") if is_known else b""
        self.send_response(200 if content else 404)
        self.send_header("X-Repo-Commit", "1" * 40)
        self.send_header("X-Linked-Etag", f'"{hashlib.sha256(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


def pin(monkeypatch, role, content):
    monkeypatch.setitem(PUBLISHED, role, replace(PINNED[role], sha256=hashlib.sha256(content).hexdigest()))


@pytest.fixture(autouse=True)
def hub(monkeypatch, empty_cache):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.files = {SFACE: encoder_graph("sface").SerializeToString()}
        pin(monkeypatch, "encoder", server.files[SFACE])
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        for module in (constants, file_download):  # older releases copy it into the second
            monkeypatch.setattr(module, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_it_downloads_once_shows_licences_and_mends_a_changed_copy(hub, capsys, monkeypatch):
    hub.files[PUBLISHED["detector"].file] = blind_yunet().SerializeToString()
    pin(monkeypatch, "detector", hub.files[PUBLISHED["detector"].file])
    assert run_here("faces", "setup") == 0
    shown = capsys.readouterr().out
    assert "Licence: MIT" in shown and "Licence: Apache-2.0" in shown
    assert hashlib.sha256(hub.files[SFACE]).hexdigest() in shown
    Detector(None)
    installed("encoder").write_bytes(b"other")
    assert run_here("faces", "setup") == 0
    assert installed("encoder").read_bytes() == hub.files[SFACE]
    hub.files.clear()
    assert run_here("faces", "setup") == 0
    assert capsys.readouterr().out == shown * 2


def test_another_file_than_the_published_one_is_not_kept_whatever_the_hub_states(capsys, monkeypatch):
    monkeypatch.setitem(PUBLISHED, "encoder", PINNED["encoder"])
    assert run_here("faces", "setup", "--detector", "none") == 2
    assert "its makers publish 0ba9fbfa01b5270c" in capsys.readouterr().err
    assert installed("encoder") is None


def test_the_pinned_hash_is_that_of_the_real_detector():
    content = shared(f"data/detectors/{PINNED['detector'].file}").read_bytes()
    assert hashlib.sha256(content).hexdigest() == PINNED["detector"].sha256


def test_one_failure_leaves_the_other_set_up_and_says_what_to_run(capsys):
    assert run_here("faces", "setup") == 2
    assert "`ganloom faces setup --detector face_detection_yunet_2023mar.onnx`" in capsys.readouterr().err
    assert installed("encoder") and not installed("detector")


def test_files_come_from_paths_and_are_checked_for_their_role(tmp_path):
    (mtcnn := tmp_path / "mtcnn").mkdir()
    for name, network in networks().items():
        torch.save(network.state_dict(), mtcnn / f"{name}.pt")
    file = written(tmp_path / "w600k_r50.onnx", encoder_graph("insightface"))
    assert run_here("faces", "setup", "--detector", file, "--identity-encoder", mtcnn) == 2
    assert installed("detector") is installed("encoder") is None
    assert run_here("faces", "setup", "--detector", mtcnn, "--identity-encoder", file) == 0
    file.unlink()
    (mtcnn / "pnet.pt").unlink()
    Detector(installed("detector"))
    read_encoder(installed("encoder"))
    installed("encoder").unlink()
    assert run_here("faces", "setup") == 2  # and does not put SFace in its place
    with pytest.raises(InputError, match=r"has been removed .* `ganloom faces setup`"):
        installed("encoder")
    assert run_here("faces", "setup", "--identity-encoder", "none") == 0
    assert installed("detector") and not installed("encoder")
