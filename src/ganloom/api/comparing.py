"""`compare`: runs side by side."""

from ganloom.base.errors import InputError, printable
from ganloom.base.files import require_new, write_atomically
from ganloom.base.progress import ProgressSink
from ganloom.recipes import stored_method
from ganloom.report.comparison import as_text, comparison_page, summary_of
from ganloom.report.tables import table_of
from ganloom.tools.declaring import Compare, Result


def compare(model: None, request: Compare, progress: ProgressSink) -> Result:
    out = request.out and (request.out / "comparison.html" if request.out.is_dir() else request.out)
    if out and out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"Cannot write {out}: end its name with .html.")
    require_new(files := [out] if out else [])
    rows = table_of(runs := [summary_of(run, stored_method) for run in request.runs])
    for file in files:
        write_atomically(file, comparison_page(request.runs, rows).encode(errors="replace"))
    return Result(
        files=files,
        scores={"runs": runs},
        summary=as_text(rows) + (f"\nWrote {printable(str(out))}" if out else ""),
    )
