"""The command line's grammar."""

import argparse
from collections.abc import Collection
from dataclasses import fields
from pathlib import Path
from typing import get_args
lazy from importlib import metadata

from ensemble_bench.locations import DEFAULT_OUT
from ensemble_bench.tables.options import TableOptions

EXIT_STATUS_HELP = """exit status: 0 passed; 1 a case failed or regressed; 2 bad input, an I/O
error, or a case that could not be compared"""
SUITE_NAMES = ("published", "matrix", "real", "large")
METRIC_HELP = (
    "metric names, scikit-learn scorer names or module:scorer; the first ranks the methods"
)
# The table options that describe a file's format. The rest are fixed by a model's schema.
FILE_OPTIONS = (
    "separator",
    "decimal",
    "date_order",
    "encoding",
    "header",
    "skip_rows",
    "skip_footer",
    "sheet",
)


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="ensemble-bench",
        description="Benchmark, compare, gate and tune ensemble models.",
        epilog=EXIT_STATUS_HELP,
    )
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="show the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, handler: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(
            name, help=summary, description=summary, epilog=EXIT_STATUS_HELP, allow_abbrev=False
        )
        command.set_defaults(handler=handler)
        return command

    _define_run(
        add_command(
            "run", "suite:run_suite", "run the suite or your own cases; other options go to pytest"
        )
    )
    _define_compare(
        add_command("compare", "own_data:compare_methods", "compare methods on any dataset")
    )
    _define_tune(
        add_command("tune", "own_data:tune_method", "search a method's parameters on your table")
    )
    _define_predict(
        add_command("predict", "serving:predict_file", "score new rows with a saved model")
    )
    _define_gate(
        add_command(
            "gate", "revisions:gate_tree", "measure a git ref and the working tree together"
        )
    )
    _define_bisect(
        add_command(
            "bisect", "revisions:find_regression", "name the commit or release that regressed"
        )
    )
    add = add_command(
        "diff", "saved:diff_runs", "gate one saved run against another, fitting nothing"
    ).add_argument
    add("baseline", type=Path, metavar="BASELINE_DIR")
    add("current", type=Path, metavar="CURRENT_DIR")
    add("--junitxml", type=Path, metavar="FILE", help="also write JUnit XML")
    add = add_command(
        "accept", "saved:accept_run", "make a run that did not fail the baseline"
    ).add_argument
    add("run", type=Path, metavar="RUN_DIR")
    add("baseline", type=Path, metavar="BASELINE_DIR")
    add = add_command(
        "report", "saved:rebuild_report", "rebuild a report from saved results"
    ).add_argument
    add("directory", type=Path, metavar="DIR")
    add("--metric", metavar="M[,M...]", help="rescore the saved predictions, and rank by the first")
    _define_reproduce(
        add_command(
            "reproduce", "reproduction:reproduce_run", "refit a saved run, and compare the scores"
        )
    )
    _define_bands(
        add_command("bands", "suite:record_bands", "record bands from the spread over seeds")
    )
    add = add_command(
        "history", "history:plot_history", "plot saved runs, and mark their change points"
    ).add_argument
    add("directories", nargs="+", type=Path, metavar="DIR", help="runs, or directories of runs")
    add("-k", dest="keyword", metavar="TEXT", default="", help="only cases whose id contains this")
    out_help = "the directory of history.md (default: reports/history)"
    add("--out", type=Path, default=Path("reports/history"), metavar="DIR", help=out_help)
    add_command("list", "listing:print_catalog", "list the methods, datasets and metrics")

    # These commands pass unknown arguments to pytest. For `run`, that includes test paths.
    args, unknown = parser.parse_known_args(words)
    if unknown and args.command not in ("run", "gate", "bisect"):
        hint = " (use --metric)" if any(word.startswith("--scoring") for word in unknown) else ""
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
    args.pytest_words = unknown
    return args


def get_table_options(args: argparse.Namespace) -> dict[str, object]:
    values = {option.name: getattr(args, option.name, None) for option in fields(TableOptions)}
    return {name: value for name, value in values.items() if value not in (None, [])}


class _VersionAction(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"ensemble-bench {metadata.version('ensemble-bench')}")
        parser.exit()


def _define_run(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [PYTEST_FILE ...] [options]"
    add = parser.add_argument
    add("--baseline", type=Path, metavar="DIR", help="gate this run against a saved one")
    add("--seeds", type=int, metavar="N", help="also score N other seeds, for later comparisons")
    add("--scheduler", metavar="ADDRESS", help="run the bundled cases on this Dask cluster")
    _add_selection_options(parser)
    _add_output_options(parser)


def _define_gate(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("ref", metavar="REF", help="the commit to compare with, such as origin/main")
    add("files", nargs="*", metavar="PYTEST_FILE", help="default: every case that pytest collects")
    add("--newest", action="store_true", help="give the working tree the newest allowed libraries")
    add("--junitxml", type=Path, metavar="FILE", help="also write JUnit XML")
    _add_selection_options(parser)
    _add_output_options(parser)


def _define_bisect(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s (GOOD_REF | --library NAME GOOD BAD) [PYTEST_FILE ...] [options]"
    add = parser.add_argument
    add("files", nargs="*", metavar="GOOD_REF PYTEST_FILE", help="a good commit, and the cases")
    library_help = "search a library's releases, not the commits"
    add("--library", nargs=3, metavar=("NAME", "GOOD", "BAD"), help=library_help)
    _add_selection_options(parser)
    _add_jobs_option(parser)


def _add_selection_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--suite",
        choices=SUITE_NAMES,
        help="one suite (default: published, matrix and, if installed, real)",
    )
    add("-k", dest="keyword", metavar="EXPR", help="only the cases that match, as in pytest")
    add("-m", dest="markers", metavar="EXPR", help="only the cases with these markers")
    add("--datasets", type=Path, metavar="DIR", help="run the matrix on your dataset files")
    _add_measurement_options(parser)


def _define_bands(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="*", metavar="PYTEST_FILE", help="your own cases, not the matrix")
    add(
        "-k", dest="keyword", metavar="TEXT", default="", help="only cases whose name contains this"
    )
    add("--suite", choices=SUITE_NAMES[1:], help="the suite to record (default: matrix)")
    add("--missing", action="store_true", help="only cells that have no band, as after a kill")
    add("--datasets", type=Path, metavar="DIR", help="your dataset files, not the suite's")
    add("--seeds", type=int, default=10, metavar="N", help="the number of seeds (default: 10)")
    _add_jobs_option(parser)


def _define_compare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="CSV, TSV, xlsx, Parquet, JSON, ARFF or LibSVM; compressed or not",
    )
    add("--dataset", nargs="+", action="extend", metavar="NAME", help="bundled datasets, not files")
    add("--suite", choices=SUITE_NAMES, help="the bundled datasets of this suite")
    add("--methods", metavar="A,B", help="built-in methods (default: all that support the task)")
    model_help = "your estimator, or a function that returns one; can be repeated"
    add("--model", action="append", default=[], metavar="MODULE:OBJECT", help=model_help)
    add("--repeats", type=int, metavar="N", help="draw the folds this many times")
    add("--save-dataset", type=Path, metavar="DIR", help="write a dataset file there, to gate it")
    _add_fitting_options(parser)
    _add_measurement_options(parser)


def _define_tune(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="any table that `compare` reads")
    add("--method", choices=["lightgbm", "xgboost", "random_forest", "extra_trees", "stacking"])
    add("--space", type=Path, metavar="FILE", help="your own search space, in TOML")
    add(
        "--stages",
        type=lambda value: value if value == "tutorial" else Path(value),
        metavar="tutorial|FILE",
        help="search grids in stages: the walkthrough's, or your own in TOML",
    )
    add("--full-grid", action="store_true", help="sample the walkthrough's XGBoost grid")
    add("--model", metavar="MODULE:OBJECT", help="your estimator, with --space or --stages")
    add("--trials", type=int, metavar="N", help="candidates (default: 28), or the most per stage")
    add("--time-limit", type=float, metavar="SECONDS", help="the time for the search")
    _add_fitting_options(parser)


def _define_predict(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a file from --save-model")
    add("file", type=Path, metavar="FILE", help="a table with the model's columns")
    add("--out", type=Path, required=True, metavar="FILE", help="the CSV or .parquet file to write")
    add("--trust-code", action="store_true", help="allow the model file to run its own code")
    _add_table_options(parser, FILE_OPTIONS)


def _define_reproduce(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", type=Path, metavar="DIR")
    data_help = "tables that were passed in memory, or have moved"
    add("--data", type=Path, nargs="+", action="extend", default=[], metavar="FILE", help=data_help)
    add("--install", action="store_true", help="first build the recorded environment, with uv")
    add("--trust-code", action="store_true", help="allow the results to name any class or package")
    _add_jobs_option(parser)
    _add_table_options(parser, ("target", "group", "sample_weight", *FILE_OPTIONS))


def _add_fitting_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--metric", metavar="M[,M...]", help=METRIC_HELP)
    add("--save-model", type=Path, metavar="FILE", help="refit the best model on all rows")
    add("--folds", type=int, metavar="N", help="default: 5")
    add("--seed", type=int, default=0, metavar="N", help="for folds and models (default: 0)")
    add("--all-rows", action="store_true", help="disable the slow methods' limits on training rows")
    add("--fresh", action="store_true", help="reuse no fit of an earlier run")
    add("--timeout", type=float, metavar="SECONDS", help="stop a fit that takes longer")
    add("--max-memory", type=float, metavar="GB", help="stop a worker that uses more")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    _add_output_options(parser)
    _add_table_options(parser, [option.name for option in fields(TableOptions)])


def _add_table_options(parser: argparse.ArgumentParser, names: Collection[str]) -> None:
    group = parser.add_argument_group("the table", "Each of these overrides an inference.")
    for option in fields(TableOptions):
        details = dict(option.metadata)
        if option.default == ():
            details |= {"action": "extend", "nargs": "+", "default": []}
        elif int in get_args(option.type):
            details["type"] = int
        if option.name in names:
            group.add_argument(f"--{option.name.replace('_', '-')}", **details)


def _add_output_options(parser: argparse.ArgumentParser) -> None:
    summary = f"the results directory (default: {DEFAULT_OUT.as_posix()})"
    parser.add_argument("--out", type=Path, default=DEFAULT_OUT, metavar="DIR", help=summary)
    _add_jobs_option(parser)


def _add_jobs_option(parser: argparse.ArgumentParser) -> None:
    summary = "worker processes (default: one per core; 0 for none)"
    parser.add_argument("--jobs", type=int, default=-1, metavar="N", help=summary)


def _add_measurement_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--no-sharing", action="store_true", help="fit every member again in each method")
    add("--memory", action="store_true", help="also measure peak memory, in new processes")
