"""`python -m benchmarks.gpu`, on a CPU at a tiny size."""

import pytest

from benchmarks import gpu
from tests.support import ROOT


@pytest.mark.slow
def test_it_writes_tables_and_pictures_and_repeats_only_what_failed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(ROOT)
    out, empty = tmp_path / "out", tmp_path / "empty"
    empty.mkdir()
    command = ["--out", str(out), "--device", "cpu", "--tiny", "--parts", "learns-arcface"]
    assert gpu.main([*command, "--data", f"arcface={empty}"]) == 1
    assert "Failed or cut off: learns-arcface." in (out / "tables.md").read_text()

    assert gpu.main(command) == 0
    tables = (out / "tables.md").read_text()
    assert "| arcface " in tables and "Failed or cut off: none." in tables
    assert list((out / "pictures").glob("arcface-samples.*"))

    capsys.readouterr()
    assert gpu.main(command) == 0
    assert capsys.readouterr().out.startswith("1 of 1 parts are done")
    with pytest.raises(SystemExit):
        gpu.main([word for word in command if word != "--tiny"])
    assert "has other results" in capsys.readouterr().err
