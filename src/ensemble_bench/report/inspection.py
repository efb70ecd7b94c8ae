"""The sections that explain a comparison's models: weights, importances and errors."""

from ensemble_bench.report.figures import inspection as figures
from ensemble_bench.report.formatting import format_score
from ensemble_bench.report.leaderboard import Leaderboard
from ensemble_bench.report.markdown import Page, format_table
from ensemble_bench.results.model import Case, DatasetInfo, PermutationImportance, PredictionSummary
from ensemble_bench.text import format_count, format_list, quote_value


def add_inspection(page: Page, board: Leaderboard) -> None:
    for case in board.ranked:
        if case.weights:
            _add_weights(page, board, case)
    if board.ranked and board.info:
        if board.info.importance:
            _add_importance(page, board, board.info.importance)
        if board.best.prediction_summary:
            _add_errors(page, board.best, board.best.prediction_summary, board.info)


def _add_weights(page: Page, board: Leaderboard, ensemble: Case) -> None:
    means = {case.method: case.mean for case in board.ranked}
    weights = sorted(ensemble.weights.items(), key=lambda item: -item[1])
    rows = [
        {"Member": name, "Weight": f"{weight:.1%}", "Its own mean": format_score(means.get(name))}
        for name, weight in weights
        if weight
    ]
    unused = [name for name in ensemble.members if not ensemble.weights.get(name)]
    page.add_heading(f"What is in {ensemble.method}?")
    page.add(format_table(rows, {"Weight", "Its own mean"}))
    suffix = f" Never selected: {format_list(unused)}." if unused else ""
    page.add_text(f"Each weight is the mean over the folds.{suffix}")


def _add_importance(page: Page, board: Leaderboard, importance: PermutationImportance) -> None:
    page.add_heading("Which columns matter?")
    if not importance.columns:
        page.add_text(f"Not measured. {importance.reason}")
        return
    model = importance.method
    if model != board.best.method:
        model += f" (not {board.best.method}, which ranks first)"
    text = f"This is the permutation importance for {model}"
    if all(case.method != importance.method for case in board.ranked + board.unscored):
        text += f", the ensemble's member with the largest weight, by {importance.metric}."
    elif importance.metric == board.metric:
        text += f": the best single model by {importance.metric} within the time limit for a refit."
    else:
        text += f", by {importance.metric}."
    page.add_text(
        f"{text} It was trained on {format_count(importance.training_rows, 'row')} of the last"
        f" fold, and scored on {format_count(importance.test_rows, 'held-out row')} with one column"
        " shuffled at a time."
    )
    caption = "Bars are means over the shuffles, and lines their range."
    if len(importance.columns) < importance.column_count:
        caption += f" These are the top {len(importance.columns)} of {importance.column_count:,}."
    caption += " Correlated columns can hide each other, and importance does not show a cause."
    title = f"Column importance on {board.dataset}"
    page.add_figure(figures.draw_permutation_importance(title, importance), caption)


def _add_errors(page: Page, case: Case, summary: PredictionSummary, info: DatasetInfo) -> None:
    is_weighted = any(column.role == "weight" for column in info.columns)
    page.add_heading(f"Where is {case.method} wrong?")
    page.add(
        f"From its {format_count(summary.count, 'held-out prediction')}, over all folds"
        f"{', with the sample weights' * is_weighted}."
    )
    if confusion := summary.confusion:
        caption = "A row is a true class, and a column is a predicted class."
        if len(confusion.classes) < len(info.classes):
            caption += f" These are the {len(confusion.classes)} most frequent of"
            caption += f" {len(info.classes):,} classes."
        title = f"Confusion matrix on {case.dataset}"
        page.add_figure(figures.draw_confusion(title, confusion, info.classes), caption)
    if calibration := summary.calibration:
        index = calibration.positive_class
        subject = "the most likely class" if index is None else quote_value(info.classes[index])
        page.add_figure(
            figures.draw_calibration(f"Calibration on {case.dataset}", calibration),
            f"Rows are binned by quantile of the probability of {subject}. Below the diagonal, that"
            " probability is too high.",
        )
    elif info.classes:
        page.add("It gives no probabilities, so it has no calibration curve.")
    if summary.residuals:
        page.add_figure(
            figures.draw_residuals(f"Residuals on {case.dataset}", summary.residuals),
            "Rows are binned by quantile of the prediction. Above zero, the prediction is too low.",
        )
