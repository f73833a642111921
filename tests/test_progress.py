import io

from rich.console import Console

from ganloom.base import progress
from ganloom.base.progress import ProgressBar, ProgressSink, current_sink, described, reporting_to


def test_only_long_work_shows_its_progress_and_never_among_results(capsys, monkeypatch):
    track = current_sink().track
    monkeypatch.setattr(progress, "QUIET_SECONDS", 3600)
    assert list(track("abc", 3, "quick")) == ["a", "b", "c"]
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    assert list(track("abc", 2, "[red]clip.mp4", "frame")) == ["a", "b", "c"]  # more than were told
    said = capsys.readouterr()
    assert said.out == ""
    assert said.err.splitlines()[-1].startswith("[red]clip.mp4  frame 3/3")


def test_a_callers_sink_gets_all_and_the_terminal_nothing(capsys, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    seen = []
    with reporting_to(ProgressSink(lambda *update: seen.append(update))):
        list(current_sink().track("ab", 2, "work"))
    assert seen == [("work", 1, 2), ("work", 2, 2)]
    assert capsys.readouterr() == ("", "")


def test_a_terminal_gets_a_bar_and_a_pipe_gets_plain_lines():
    shown = {}
    for is_terminal in (True, False):
        screen = io.StringIO()
        bar = ProgressBar(
            Console(file=screen, force_terminal=is_terminal, width=120, _environ={"TERM": "xterm"})
        )
        for step in (1, 2):
            bar.show("warm-up", described(f"{step}/2", "step", 5, 1), step / 2)
        bar.close()
        shown[is_terminal] = screen.getvalue()
        assert all(text in shown[is_terminal] for text in ("warm-up", "steps/s", "left"))
    assert "━" in shown[True]
    assert "\x1b" not in shown[False]
