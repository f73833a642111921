from ganloom.report import terminal
from ganloom.report.terminal import with_progress


def test_only_long_work_shows_its_progress_and_never_among_results(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "QUIET_SECONDS", 3600)
    assert list(with_progress("abc", 3, "quick")) == ["a", "b", "c"]
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(terminal, "QUIET_SECONDS", 0)
    assert list(with_progress("abc", 2, "[red]clip.mp4", "frame")) == ["a", "b", "c"]  # more than were told
    said = capsys.readouterr()
    assert said.out == ""
    assert said.err.splitlines()[-1].startswith("[red]clip.mp4  frame 3/3")
