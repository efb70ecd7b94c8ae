"""Run real pytest in this process, which saves the libraries' import time and reuses workers."""

import contextlib
import gc
import io
import os
import sys
import warnings
from pathlib import Path
from unittest import mock

import pytest

from ensemble_bench.cli import main
from ensemble_bench.locations import BENCHMARKS
from ensemble_bench.results.directory import read_run

LATEST = Path("reports/latest")
# The outer run has imported Hypothesis, which a nested run would warn about.
ADDOPTS = "-W 'ignore:Module already imported so cannot be rewritten; hypothesis'"


def run_pytest(*words):
    """Return the exit status and the output."""
    return _run_inline(pytest.main, words)


def run_command(*words):
    """Return the exit status and the output of `ensemble-bench`."""
    return _run_inline(main, words)


def disable_report(monkeypatch):
    """Drawing the report's figures takes longer than a small run. The results are still saved."""
    monkeypatch.setattr("ensemble_bench.report.publishing.render_report", lambda *_: {})


def read_cases():
    """Return the latest run's cases by their tests' names."""
    return {case.id.partition("::")[2]: case for case in read_run(LATEST).cases}


def _run_inline(entry_point, words):
    """Afterwards, forget the collected modules, so that the next run imports them again."""
    output, directories = io.StringIO(), (str(Path.cwd()), str(BENCHMARKS))
    with (
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
        mock.patch.multiple(sys, path=[*sys.path, directories[0]], dont_write_bytecode=True),
        mock.patch.dict(os.environ, PYTEST_ADDOPTS=ADDOPTS),
        warnings.catch_warnings(),
    ):
        warnings.resetwarnings()
        warnings.simplefilter("ignore", ResourceWarning)  # scikit-learn needs at least one filter.
        outer_conftest = sys.modules.pop("conftest")
        gc.freeze()  # pytest collects garbage several times a run, which is slow on a large heap.
        try:
            status = entry_point([str(word) for word in words])
        finally:
            gc.unfreeze()
            for name, module in list(sys.modules.items()):
                if str(getattr(module, "__dict__", {}).get("__file__")).startswith(directories):
                    del sys.modules[name]
            sys.modules["conftest"] = outer_conftest
    return status, output.getvalue()
