"""The machine, the library versions and the commit of a run."""

import contextlib
import platform
import subprocess
from collections.abc import Collection, Mapping
from functools import cache
from importlib import metadata
from pathlib import Path

lazy from joblib import cpu_count
lazy from packaging.requirements import Requirement
lazy from packaging.utils import canonicalize_name

from ensemble_bench.results.model import Machine

LIBRARIES = (
    "ensemble-bench",
    "scikit-learn",
    "xgboost",
    "lightgbm",
    "mlxtend",
    "numpy",
    "scipy",
    "pandas",
    "joblib",
    "pytest",
    "pytest-benchmark",
)


@cache
def get_library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


@cache
def list_requirements(modules: frozenset[str] = frozenset()) -> list[str]:
    """Pin the dependencies of this package, and the installed packages that provide `modules`.

    This package, local projects and platform-specific dependencies are omitted.
    """
    providers = _map_module_providers() if modules else {}
    names = [name for module in modules for name in providers.get(module, ())]
    pending = list(map(Requirement, ["ensemble-bench", *names]))
    pins: dict[str, str | None] = {}
    while pending:
        requirement = pending.pop()
        if (name := canonicalize_name(requirement.name)) in pins:
            continue
        with contextlib.suppress(metadata.PackageNotFoundError):
            package = metadata.distribution(name)
            is_local = name == "ensemble-bench" or package.read_text("direct_url.json")
            pins[name] = None if is_local else package.version
            dependencies = map(Requirement, package.requires or ())
            pending += (each for each in dependencies if _is_needed(each, requirement.extras))
    return [f"{name}=={version}" for name, version in sorted(pins.items()) if version]


@cache
def _map_module_providers() -> Mapping[str, list[str]]:
    return metadata.packages_distributions()  # It reads every installed package's file list.


def _is_needed(requirement: Requirement, extras: Collection[str]) -> bool:
    marker = requirement.marker
    return marker is None or (
        "platform" not in str(marker)
        and any(marker.evaluate({"extra": each}) for each in ("", *extras))
    )


def list_version_changes(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Return a line such as ``xgboost 3.0.5 → 3.2.0`` for each library that differs."""
    return [
        f"{name} {before.get(name, 'none')} → {after.get(name, 'none')}"
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    ]


def get_machine() -> Machine:
    return Machine(
        cpu=_get_processor_name(),
        cores=cpu_count(),
        architecture=platform.machine(),
        system=platform.system(),
    )


def _get_processor_name() -> str:
    if platform.system() == "Darwin":
        return _run_command("sysctl", "-n", "machdep.cpu.brand_string") or platform.processor()
    if platform.system() != "Linux":
        return platform.processor()
    first_processor = Path("/proc/cpuinfo").read_text().partition("\n\n")[0]
    pairs = (line.partition(":") for line in first_processor.splitlines())
    fields = {name.strip(): value.strip() for name, _, value in pairs}
    # Cloud hosts give several generations one name, so the model numbers are part of it.
    keys = ("cpu family", "model", "CPU implementer", "CPU part")
    numbers = ", ".join(f"{key.split()[-1]} {fields[key]}" for key in keys if key in fields)
    return f"{fields.get('model name', platform.machine())} ({numbers})"


def get_current_commit() -> str | None:
    """Return the commit of the working directory, with `-dirty` if tracked files changed."""
    return _run_command("git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*")


def _run_command(*command: str) -> str | None:
    try:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
    except OSError, subprocess.CalledProcessError:
        return None
