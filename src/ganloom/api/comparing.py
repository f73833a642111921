"""`compare`: runs side by side."""

from collections.abc import Callable
from pathlib import Path

from ganloom.base.errors import InputError, printable
from ganloom.base.files import require_new, write_atomically
from ganloom.base.progress import ProgressSink
from ganloom.recipes import stored_method
from ganloom.report.comparison import as_text, comparison_page, summary_of, with_footnotes
from ganloom.report.exports import as_csv, as_latex, as_markdown
from ganloom.report.grouping import cautions, grouped
from ganloom.report.tables import differing, table_of
from ganloom.runs.folder import RunFolder
from ganloom.tools.declaring import Compare, Result

ACROSS_SEEDS = "Across seeds, scores are the mean ± the standard deviation, and steps and time are means."


def compare(model: None, request: Compare, progress: ProgressSink) -> Result:
    paths = [run for path in request.runs for run in _runs_in(RunFolder(path))]
    groups = grouped(runs := [summary_of(path, stored_method) for path in paths])
    whole, warned = table_of(groups), cautions(groups)
    remarks = [*warned, *([ACROSS_SEEDS] if len(groups) < len(runs) else [])]
    rows, footnotes = with_footnotes(whole)
    notes = remarks + footnotes
    writers: dict[str, Callable[[], str]] = {
        **dict.fromkeys((".html", ".htm"), lambda: comparison_page(paths, whole, remarks)),
        ".csv": lambda: as_csv(groups, differing(groups), warned),
        ".md": lambda: as_markdown(rows, notes),
        ".tex": lambda: as_latex(rows, notes),
        ".txt": lambda: as_text(rows, notes) + "\n",
    }
    result = Result(scores={"runs": runs, "groups": groups, "cautions": warned}, summary=as_text(rows, notes))
    if out := request.out and (request.out / "comparison.html" if request.out.is_dir() else request.out):
        if out.suffix.lower() not in writers:
            raise InputError(f"Cannot write {out}: end its name with one of {', '.join(writers)}.")
        require_new([out])
        write_atomically(out, writers[out.suffix.lower()]().encode(errors="replace"))
        result.files, result.summary = [out], f"{result.summary}\nWrote {printable(str(out))}"
    return result


def _runs_in(folder: RunFolder) -> list[Path]:
    return [folder.path] if folder.config.exists() else folder.seed_runs() or [folder.path]
