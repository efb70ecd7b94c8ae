"""One dataset's section: its leaderboard, its methods, and its data."""

from collections.abc import Iterable

from ensemble_bench.report import configuration, formatting
from ensemble_bench.report import leaderboard_summary as summary
from ensemble_bench.report.figures.cases import draw_boxplot
from ensemble_bench.report.figures.methods import Point, draw_tradeoff
from ensemble_bench.report.formatting import format_p_value, format_score
from ensemble_bench.report.grouping import group_by
from ensemble_bench.report.inspection import add_inspection
from ensemble_bench.report.leaderboard import Leaderboard, get_cpu_seconds
from ensemble_bench.report.markdown import Page, escape_markdown, format_bullets, format_table
from ensemble_bench.report.significance import ALPHA
from ensemble_bench.results.model import Case, DatasetInfo, Run
from ensemble_bench.text import format_list

MEMBER_CAVEAT = (
    "The best member is picked afterwards, from the same scores, which works against the combiner:"
    " you would not know that member in advance."
)
_MAX_COLUMNS = 40


def list_ranked_cases(run: Run, boards: Iterable[Leaderboard]) -> list[Case]:
    """Return the cases in the order of the run, which keeps each family together."""
    ids = {case.id for board in boards for case in board.ranked}
    return [case for case in run.cases if case.id in ids]


def add_dataset(page: Page, run: Run, board: Leaderboard, with_tradeoff: bool) -> None:
    page.add_text(summary.format_recommendation(board), summary.format_significance(board))
    if board.info:
        add_dataset_warnings(page, board.info)
    _add_leaderboard(page, board)
    if board.ranked and board.fold_count > 1:
        page.add_figure(draw_boxplot(f"Fold scores on {board.dataset}", board.ranked))
    if with_tradeoff and len(board.ranked) > 1:
        points = [Point(c.method, c.family, c.mean, get_cpu_seconds(c)) for c in board.ranked]
        title = f"Quality against time on {board.dataset}"
        y_label = f"mean {summary.format_metric(board.best)}"
        page.add_figure(draw_tradeoff(title, points, y_label, board.best.higher_is_better))
    if board.member_tests:
        _add_member_tests(page, board)
    add_inspection(page, board)
    if definitions := list(configuration.iter_definitions(run, list_ranked_cases(run, [board]))):
        page.add_heading("The methods and splits")
        if splits := configuration.format_splits(run, board.best):
            page.add(f"{splits} {configuration.NOTATION}")
        page.add("\n".join(definitions), configuration.format_inner_folds(board.ranked))
    if board.info:
        add_dataset_info(page, board.info, board.metric)


def _add_leaderboard(page: Page, board: Leaderboard) -> None:
    page.add_heading(f"Leaderboard on {board.dataset}")
    if board.ranked:
        rows, numeric = summary.build_leaderboard_table(board)
        for row, case in zip(rows, board.ranked, strict=True):
            row[summary.BAND_HEADER] = "; ".join(
                formatting.format_band(claim) + (" (missed)" if claim.verdict == "failed" else "")
                for claim in case.claims
            )
        page.add_text(f"Mean {summary.format_caption(board)}; size is that of the saved model.")
        page.add(format_table(rows, numeric))
    cases = board.ranked + board.unscored
    notes = formatting.format_claim_notes([claim for case in cases for claim in case.claims])
    notes += summary.format_case_notes(cases)
    unscored_rows = [
        {"Method": case.method, "Outcome": summary.get_outcome(case), "Reason": case.reason}
        for case in board.unscored
    ]
    page.add(format_table(unscored_rows), format_bullets(notes))


def _add_member_tests(page: Page, board: Leaderboard) -> None:
    rows = [
        {
            "Method": test.combiner.method,
            "Mean": format_score(test.combiner.mean),
            "Best member": test.member.method,
            "Its mean": format_score(test.member.mean),
            "Against it": test.outcome,
            "p": "" if test.p_value is None else format_p_value(test.p_value),
        }
        for test in board.member_tests
    ]
    page.add_heading("Does combining beat the best member?")
    if board.is_testable:
        ratio = f"{sum(test.outcome == 'better' for test in board.member_tests)} of {len(rows)}"
        page.add(f"Shown to beat their own best member, at the {ALPHA:.0%} level: {ratio}.")
    page.add(format_table(rows, {"Mean", "Its mean", "p"}), MEMBER_CAVEAT)


def add_dataset_warnings(page: Page, info: DatasetInfo) -> None:
    page.add(*(f"**Warning:** {escape_markdown(warning)}" for warning in info.warnings))


def add_dataset_info(page: Page, info: DatasetInfo, metric: str) -> None:
    """Add a row per column or, above `_MAX_COLUMNS` columns, per role and detail."""
    groups = [[column] for column in info.columns]
    if len(groups) > _MAX_COLUMNS:
        groups = list(group_by(info.columns, lambda column: (column.role, column.detail)).values())
    rows = []
    for group in groups:
        role, detail, names = group[0].role, group[0].detail, [column.name for column in group]
        limit = None if role == "left out" else _MAX_COLUMNS
        rows.append({"Column": format_list(names, limit), "Role": role, "Detail": detail})
    page.add_heading("The data")
    page.add_text(summary.format_dataset_summary(info, metric), info.credit)
    page.add(format_table(rows), format_bullets(info.notes))
