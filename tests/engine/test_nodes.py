"""Two machines, as two network namespaces that a virtual cable joins."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack

import pytest

import ganloom
from tests.support import ROOT, TOY, assert_same_state

ADDRESSES = ("10.77.0.1", "10.77.0.2")  # which exist only inside the namespaces


def ip(*words):
    subprocess.run(["ip", *words], check=True, capture_output=True)


@pytest.fixture
def nodes():
    names = [f"ganloom-{os.getpid()}-{rank}" for rank in range(2)]
    with ExitStack() as made:
        try:
            for name in names:
                ip("netns", "add", name)
                made.callback(ip, "netns", "delete", name)
            ip("link", "add", "cable", "netns", names[0], "type", "veth", "peer", "cable", "netns", names[1])
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("needs iproute2, and the right to make network namespaces")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip("-n", name, "address", "add", f"{address}/24", "dev", "cable")
            for link in ("cable", "lo"):
                ip("-n", name, "link", "set", link, "up")
        yield names


@pytest.mark.slow
def test_a_killed_process_is_restarted_and_the_run_ends_as_an_unbroken_one(nodes, photo, tmp_path):
    """Each node has a folder of its own, so they share no run."""
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--max-restarts=2"]
    launcher += [f"--master-addr={ADDRESSES[0]}", "--master-port=29500"]
    command = ["-m", "ganloom", "train", f"{ROOT}/tests/failing.py:Failing", "photo.png", "--out=run"]
    command += ["--preset=tiny", "--steps=12", "--checkpoint-every=2", "--fate=kill", "--marker=failed"]
    variables, started = os.environ | {"GLOO_SOCKET_IFNAME": "cable", "PYTHONPATH": str(ROOT)}, []
    try:
        for rank, name in enumerate(nodes):
            (disk := tmp_path / str(rank)).mkdir()
            shutil.copy(photo, disk)
            words = ["ip", "netns", "exec", name, *launcher, f"--node-rank={rank}", *command]
            started.append(subprocess.Popen(words, cwd=disk, env=variables))
        assert [node.wait(timeout=180) for node in started] == [0, 0]
    finally:
        for node in started:
            node.terminate()
    assert "from step 2" in (tmp_path / "0" / "run" / "log.txt").read_text()
    assert not (tmp_path / "1" / "run").exists()
    ganloom.train(TOY, photo, tmp_path / "whole", preset="tiny", steps=12)
    assert_same_state(tmp_path / "0" / "run", tmp_path / "whole", tolerance=1e-4)
