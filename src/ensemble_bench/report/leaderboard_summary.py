"""A leaderboard as records, table rows and sentences, shared by the terminal and the report."""

from collections.abc import Collection, Iterable, Iterator
from statistics import fmean, stdev

from ensemble_bench.report import leaderboard
from ensemble_bench.report.formatting import Row, Table, format_bytes, format_duration, format_score
from ensemble_bench.report.grouping import group_by
from ensemble_bench.report.leaderboard import Leaderboard, get_cpu_seconds, is_scored
from ensemble_bench.report.significance import ALPHA
from ensemble_bench.results.model import Case, DatasetInfo, Run
from ensemble_bench.text import format_count, format_list, sanitize_line

DUMMY = "dummy"  # The constant predictor: always the cheapest, and never recommended.
BAND_HEADER = "Our band"
_MARGIN_HEADER = f"± {1 - ALPHA:.0%}"
_COST_HEADERS = ("Fit", "Predict", "Size", "Peak memory")
_FEW_FOLDS_THRESHOLD = 15


def format_dataset_summary(info: DatasetInfo, metric: str) -> str:
    task: str = info.task
    if info.classes:
        task += f" into {len(info.classes):,} classes ({format_list(info.classes, limit=10)})"
    shape = f"{format_count(info.rows, 'row')}, {format_count(info.features, 'feature')}"
    weights = "".join(f", weighted by {c.name}" for c in info.columns if c.role == "weight")
    return f"{shape}; {task}, scored by {metric}{weights}."


def format_metric(case: Case) -> str:
    return case.metric if case.higher_is_better else f"{case.metric} (lower is better)"


def format_caption(board: Leaderboard) -> str:
    folds = format_count(board.fold_count, "fold")
    losses = {name for c in board.ranked for name, higher in c.extra_metrics.items() if not higher}
    direction = f" Lower is better for {format_list(sorted(losses))}." if losses else ""
    scope = "pooled over" if board.best.is_pooled else "over"
    return f"{format_metric(board.best)} {scope} {folds}.{direction} Times are CPU per fold"


def format_case_duration(case: Case, seconds: float) -> str:
    """Format `seconds`, with a footnote marker if `case` has resumed folds."""
    return format_duration(seconds) + ("†" if any(fold.resumed for fold in case.folds) else "")


def format_resumed_note(cases: list[Case]) -> list[str]:
    is_resumed = any(fold.resumed for case in cases for fold in case.folds)
    return ["† Includes folds that were timed by an earlier run."] if is_resumed else []


def _format_pooling_notes(cases: list[Case]) -> list[str]:
    caveat = " An AUC is the mean of the other folds, if there are any."
    return [
        f"{metric} is pooled: it is computed once from all folds' predictions, because a fold's"
        f" test rows all have the same target.{caveat * (metric == 'roc_auc')}"
        for metric in dict.fromkeys(name for case in cases for name in case.pooled_metrics)
    ]


def format_case_notes(cases: list[Case]) -> list[str]:
    """Return each distinct note once, prefixed with its methods, and then the footnote."""
    pairs = ((note, case.method) for case in cases for note in dict.fromkeys(case.notes))
    return (
        [
            f"{format_list([method for _, method in group])}: {note}"
            for note, group in group_by(pairs, lambda pair: pair[0]).items()
        ]
        + _format_pooling_notes(cases)
        + format_resumed_note(cases)
    )


def _name_extra_columns(metrics: Iterable[str], used_names: Collection[str]) -> dict[str, str]:
    """Map a unique column name, absent from `used_names`, to each distinct metric."""
    columns: dict[str, str] = {}
    for metric in dict.fromkeys(metrics):
        name = sanitize_line(metric)
        while name in used_names or name in columns:
            name += " (metric)"
        columns[name] = metric
    return columns


def _get_extra_mean(case: Case, metric: str) -> float | None:
    if is_scored(case) and all(metric in fold.extra_scores for fold in case.folds):
        return fmean(fold.extra_scores[metric] for fold in case.folds)
    return None


def iter_leaderboard_records(run: Run) -> Iterator[dict[str, object]]:
    """Yield a record per dataset and method, in rank order and with unscored methods last.

    All records have the same keys, and a missing value is None. `std` is the sample standard
    deviation over folds, and `cpu_seconds` is the mean time to fit and predict one fold.
    """
    metrics = dict.fromkeys(metric for case in run.cases for metric in case.extra_metrics)
    for board in leaderboard.build_leaderboards(run, include_tuning=True):
        for case in board.ranked + board.unscored:
            scored = is_scored(case)
            comparison = board.compare_with_best(case) if scored else None
            has_spread = scored and len(case.folds) > 1 and not case.is_pooled
            leading = {
                "dataset": case.dataset,
                "rank": board.get_rank(case) if scored else None,
                "method": case.method,
                "metric": case.metric,
                "score": case.mean if scored else None,
                "std": stdev(case.scores) if has_spread else None,
            }
            trailing = {
                "cpu_seconds": get_cpu_seconds(case) if scored else None,
                "model_bytes": case.model_bytes,
                "verdict": case.verdict,
                "reason": case.reason,
                "separated_from_best": None if comparison is None else comparison == "worse",
            }
            columns = _name_extra_columns(metrics, {*leading, *trailing})
            extra_means = {name: _get_extra_mean(case, metric) for name, metric in columns.items()}
            yield {**leading, **extra_means, **trailing}


def _format_costs(case: Case) -> Row:
    fit = format_case_duration(case, fmean(fold.fit_cpu for fold in case.folds))
    predict = format_case_duration(case, fmean(fold.predict_cpu for fold in case.folds))
    cells = fit, predict, format_bytes(case.model_bytes), format_bytes(case.peak_bytes)
    return dict(zip(_COST_HEADERS, cells, strict=True))


def build_case_table(rows: list[Row], cases: list[Case]) -> Table:
    """Extend each case's row with the means of its extra metrics, and with its costs."""
    metrics = (metric for case in cases for metric in case.extra_metrics)
    columns = _name_extra_columns(metrics, {*_COST_HEADERS, BAND_HEADER}.union(*rows))
    for row, case in zip(rows, cases, strict=True):
        row |= {name: format_score(_get_extra_mean(case, key)) for name, key in columns.items()}
        row |= _format_costs(case) if is_scored(case) else dict.fromkeys(_COST_HEADERS, "")
    return rows, {"#", "Folds", "Mean", "Held-out score", _MARGIN_HEADER, *_COST_HEADERS, *columns}


def build_leaderboard_table(board: Leaderboard) -> Table:
    rows = [
        {
            "#": str(board.get_rank(case)),
            "Method": case.method,
            "Mean": format_score(case.mean),
            _MARGIN_HEADER: format_score(board.get_margin(case), reference=case.mean),
            "Against the best": board.compare_with_best(case) or "",
        }
        for case in board.ranked
    ]
    return build_case_table(rows, board.ranked)


def get_outcome(case: Case) -> str:
    """Return the text that replaces the score of an unscored case."""
    return "no score" if case.verdict == "passed" else case.verdict


def format_recommendation(board: Leaderboard) -> str:
    """State the best method, its cost, and a cheaper method with a similar score."""
    if not board.ranked:
        return "No method gave a score."
    best = board.best
    size = f" and {format_bytes(best.model_bytes)}" if best.model_bytes else ""
    cost = f"{format_case_duration(best, get_cpu_seconds(best))} of CPU per fold{size}"
    score = f"{'pooled' if best.is_pooled else 'mean'} {best.metric}, {format_score(best.mean)}"
    if len(board.ranked) == 1:
        return f"Only {best.method} was scored: {score}, for {cost}."
    sentence = f"{best.method} has the best {score}, for {cost}."
    # The one-standard-error rule. A non-significant test alone would admit poor methods.
    alternatives = [
        case
        for case in board.contenders
        if board.is_within_standard_error(case)
        and get_cpu_seconds(case) < get_cpu_seconds(best) / 2
        and case.method != DUMMY
    ]
    if cheapest := min(alternatives, key=get_cpu_seconds, default=None):
        duration = format_case_duration(cheapest, get_cpu_seconds(cheapest))
        sentence += f" {cheapest.method} is within one standard error of it, at"
        sentence += f" {format_score(cheapest.mean)}, for {duration}."
    return sentence


def format_significance(board: Leaderboard) -> str:
    """State which methods differ significantly from the best, and whether the power is low."""
    if not board.is_testable:
        sample = "One fold" if board.ranked and board.fold_count < 2 else "So few rows or groups"
        return f"{sample} cannot show whether any difference is real." if board.ranked[1:] else ""
    best = board.best.method
    names = [case.method for case in board.contenders]
    if not names:
        return f"The evidence separates {best} from every other method, at the {ALPHA:.0%} level."
    worse = [case.method for case in board.ranked[1:] if case.method not in names]
    if not worse:
        finding = f"separates no method from {best}"
    elif len(worse) < len(names):
        finding = f"separates {best} from {format_list(worse)}, but not from the other {len(names)}"
    else:
        finding = f"separates {best} from {format_count(len(worse), 'method')}, but not from"
        finding += f" {format_list(names)}"
    sentences = [f"At the {ALPHA:.0%} level, the evidence {finding}."]
    if best == DUMMY:
        sentences.append(f"No method scores above {DUMMY}, which ignores the features.")
    elif DUMMY in names:
        sentences.append(f"The best is not shown to beat {DUMMY}, which ignores the features.")
    untied_count = sum(board.compare_with_best(case) != "tie" for case in board.contenders)
    has_many_contenders = untied_count > (len(board.ranked) - 1) / 3
    if has_many_contenders and board.tests_rows:
        sentences.append(
            "These methods need not be equal. More rows would give the test more power."
        )
    elif has_many_contenders and board.fold_count < _FEW_FOLDS_THRESHOLD:
        sentences.append(
            f"With {board.fold_count} folds only large differences show, so these methods need not"
            " be equal. More rows or repeated folds would give the test more power."
        )
    return " ".join(sentences)
