"""The parts of the page that only show things. Their templates escape all text."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ganloom.report.charts import HEIGHT, WIDTH, Chart, make_charts, overlaid_charts
from ganloom.report.scores import shown_scores
from ganloom.report.tables import table_of
from ganloom.studio.runs import RunView
from ganloom.studio.wording import for_page
from ganloom.studio.workspace import medium_shown, url_of

COLOURS = ("var(--first)", "var(--second)")  # of two runs


def render(view: str, *arguments: Any, **options: Any) -> str:
    """Call a macro of views.html.jinja. A file name's bytes that are not UTF-8 become question marks."""
    return str(getattr(_macros(), view)(*arguments, **options)).encode(errors="replace").decode()


def run_page(
    run: RunView, everyone: Iterable[RunView] = (), notice: str = "", exports: Sequence[Any] = ()
) -> str:
    """`notice` is what `render` gave."""
    return render("run_page", run, everyone, Markup(notice), exports, _main(make_charts(run.rows)))


def comparison(runs: Sequence[RunView], everyone: Iterable[RunView], command: str) -> str:
    charts = _main(overlaid_charts([run.rows for run in runs]))
    return render(
        "comparison", runs, everyone, table_of([run.summary() for run in runs])[1:], charts, command
    )


def _main(charts: list[Chart]) -> list[Chart]:
    """Scores first. The report has those that are left out."""
    kept = (chart for chart in charts if not chart.name.endswith(("/lr", "/gradient_norm")))
    return sorted(kept, key=lambda chart: not chart.name.startswith("score/"))


def _numbers(scores: Mapping[str, Any]) -> dict[str, str]:
    """With the label that says what they were scored against."""
    kept = (name for name, value in scores.items() if isinstance(value, float) or name == "scored_against")
    return shown_scores({name: scores[name] for name in kept})


@cache
def _macros() -> Any:
    environment = Environment(
        loader=PackageLoader("ganloom", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.globals |= {"chart_size": (WIDTH, HEIGHT), "colours": COLOURS}
    environment.filters |= {
        "url": url_of,
        "plain": for_page,
        "medium": medium_shown,
        "numbers": _numbers,
        "duration": lambda seconds: timedelta(seconds=round(seconds)),
    }
    return environment.get_template("studio/views.html.jinja").module
