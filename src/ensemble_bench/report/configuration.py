"""Markdown that defines cases from their recorded data, splits and parameters."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import batched

import msgspec

from ensemble_bench.report.grouping import group_by
from ensemble_bench.report.leaderboard_summary import format_dataset_summary
from ensemble_bench.report.markdown import escape_markdown, format_code_span
from ensemble_bench.results.model import (
    Case,
    ConfigValue,
    DatasetInfo,
    EstimatorConfig,
    Run,
    Stage,
    TypedValue,
)
from ensemble_bench.text import format_count, format_list, truncate_middle
lazy from ensemble_bench.splits.folds import decode_splits

NOTATION = (
    "Parameters that are not shown have their defaults, and `<name>` stands for the model of that"
    " name in the same list."
)
_MAX_ITEMS = 20
_MAX_GRID_VALUES = 6
_MAX_STRING_LENGTH = 80
_MAX_BASE_MODELS = 5  # Per class. Comparing a model with every earlier one takes quadratic time.

type ModelNames = Mapping[bytes, str]  # The first name of each model, by `_encode_config`.


def _encode_config(value: ConfigValue) -> bytes:
    return msgspec.json.encode(value, order="sorted")


def format_config(value: ConfigValue, names: ModelNames = frozendict()) -> str:
    """Return `value` as Python-like text. Nested estimators in `names` appear as ``<name>``."""

    def format_nested(item: ConfigValue) -> str:
        name = names.get(_encode_config(item)) if isinstance(item, EstimatorConfig) else None
        return format_config(item, names) if name is None else f"<{name}>"

    match value:
        case EstimatorConfig(class_name="sklearn.pipeline.Pipeline", output="") if (
            steps := _list_pipeline_steps(value)
        ):
            return f"make_pipeline({', '.join(map(format_nested, steps))})"
        case EstimatorConfig():
            arguments = ", ".join(f"{k}={format_nested(v)}" for k, v in value.params.items())
            output = f".set_output(transform={value.output!r})" if value.output else ""
            return f"{value.class_name.rpartition('.')[2]}({arguments}){output}"
        case TypedValue(kind="hash", value=digest):
            return f"<hash {digest[:12]}>"
        case TypedValue(kind="random_state"):
            return "RandomState(…)"
        case TypedValue(value=str(text)):
            return text.rpartition(".")[2]
        case TypedValue(kind="numpy", value=[_, items]):
            return format_config(items)
        case TypedValue(kind=kind, value=list(items)):
            texts = list(map(format_nested, items))
            if kind == "dict":
                texts = [": ".join(pair) for pair in batched(texts, 2, strict=False)]
            if len(texts) > _MAX_ITEMS:
                texts[_MAX_ITEMS:] = [f"… {len(texts) - _MAX_ITEMS:,} more"]
            brackets = {"list": "[]", "dict": "{}", "tuple": ("(", ")" if texts[1:] else ",)")}
            opening, closing = brackets.get(kind, (f"{kind}(", ")"))
            return f"{opening}{', '.join(texts)}{closing}".replace("(,)", "()")
    return truncate_middle(repr(value), _MAX_STRING_LENGTH)


def _list_pipeline_steps(pipeline: EstimatorConfig) -> list[ConfigValue]:
    """Return the steps without their names, or nothing if another parameter affects the fit."""
    match pipeline.params:
        case {"steps": TypedValue(value=list(steps)), **others} if not others:
            return [step.value[-1] for step in steps if isinstance(step, TypedValue) and step.value]
    return []


def _format_model(case: Case, earlier: Sequence[Case], names: ModelNames) -> str:
    """Return the model in full or, if that is much shorter, as a change to an `earlier` one."""
    assert case.config is not None
    model = case.config.estimator
    text = format_code_span(format_config(model, names))
    bases = [(other.method, other.config.estimator) for other in earlier if other.config]
    if (first_name := names[_encode_config(model)]) != case.method:
        bases.insert(0, (first_name, model))
    for other_name, other in bases:
        if other.output == model.output and other.params.keys() <= model.params.keys():
            params = {k: v for k, v in model.params.items() if (k, v) not in other.params.items()}
            changes = format_config(EstimatorConfig(class_name="", params=params), names)[1:-1]
            short = format_code_span(f"<{other_name}>")
            short += f" with {format_code_span(changes)}" if params else ""
            if len(short) < 0.6 * len(text):
                return short
    return text


def _format_splitter(splitter: ConfigValue, info: DatasetInfo | None) -> str:
    match splitter:
        case EstimatorConfig(
            class_name="ensemble_bench.DefaultFolds" | "ensemble_bench.DefaultHoldout" as name,
            params={"n_splits": int(count), "random_state": int(seed)} as params,
        ):
            roles = {column.role for column in info.columns} if info else set()
            source = info.source if info else None
            kind = source.split.kind if source and source.split else None
            if "time" in roles or kind == "time" or (source and source.options.get("time_order")):
                text = f"{count} folds in time order, each trained on earlier rows"
            else:
                text = f"{count} shuffled folds (seed {seed})"
                text += ", stratified by class" if info and info.classes else ""
            if kind in ("entities", "near duplicates"):
                text += f", with {'each entity' if kind == 'entities' else kind} kept together"
            elif "group" in roles:
                text += ", with each group kept together"
            if isinstance(repeat_count := params.get("n_repeats"), int) and repeat_count > 1:
                text += f", repeated {repeat_count} times with consecutive seeds"
            return f"the last of {text}" if name.endswith("Holdout") else text
    return format_code_span(format_config(splitter))


def _format_explicit_splits(run: Run, checksum: str) -> str:
    # Only one of the cases that share folds needs to store them.
    stored = (c.config.splits for c in run.cases if c.config and c.folds_checksum == checksum)
    try:
        (train, test), *others = decode_splits(max(stored))
    except ValueError, zlib.error:
        return "a given list of row indices"
    sizes = f"{len(train):,} training and {format_count(len(test), 'test row')}"
    if train.tolist() == test.tolist():
        sizes = f"the same {len(train):,} rows for training and testing"
    count = f"{len(others) + 1:,} given splits, the first" if others else "one given split"
    return f"{count} with {sizes}"


def format_splits(run: Run, case: Case) -> str:
    if case.config is None:
        return ""
    if case.config.splitter is None:
        return f"Splits: {_format_explicit_splits(run, case.folds_checksum)}."
    return f"Splits: {_format_splitter(case.config.splitter, run.datasets.get(case.dataset))}."


def format_inner_folds(cases: Sequence[Case]) -> str:
    configs = (case.config for case in cases if case.config)
    if not any(each.align_folds and "cv" in each.estimator.params for each in configs):
        return ""
    return (
        "A built-in method's `cv` is only a fallback. Where possible, the other folds serve as the"
        " inner folds. Otherwise the inner folds follow the table's groups or time order."
    )


def _format_stage(stage: Stage) -> str:
    pairs = (pair for candidate in stage.candidates for pair in candidate.params.items())
    axes = []
    for name, group in group_by(pairs, lambda pair: pair[0]).items():
        values = list(dict.fromkeys(str(value) for _, value in group))
        if len(values) > _MAX_GRID_VALUES:
            values[2:-1] = [f"… {len(values) - 3:,} more"]
        axes.append(format_code_span(f"{name} in [{', '.join(values)}]"))
    return f"{escape_markdown(stage.name)}: {format_list(axes) or 'no candidate'}"


def _format_description(case: Case) -> str:
    members = f" Members: {format_list(case.members)}." if case.members else ""
    return escape_markdown(case.description + members)


def iter_definitions(run: Run, cases: list[Case]) -> Iterator[str]:
    """Yield list items that define `cases`. Format 1 has only the members of combiners."""
    names = {_encode_config(c.config.estimator): c.method for c in reversed(cases) if c.config}
    by_class: dict[str, list[Case]] = {}
    for case in cases:
        model = ""
        if case.config:
            earlier = by_class.setdefault(case.config.estimator.class_name, [])
            model = _format_model(case, earlier[:_MAX_BASE_MODELS], names)
            earlier.append(case)
        if not (text := f"{_format_description(case)} {model}".strip()):
            continue
        text = f"- **{escape_markdown(case.method)}**: {text}"
        if not (case.search and case.search.config):
            yield text
            continue
        folds = _format_splitter(case.search.config.splitter, run.datasets.get(case.dataset))
        folds = "the other splits of `cv`" if case.search.config.splits else folds
        yield f"{text}, found by a search. It scored these on the training rows, with {folds}:"
        yield from (f"  - {_format_stage(stage)}" for stage in case.search.stages)


def format_setups(run: Run, cases: list[Case]) -> str:
    """Return a paragraph per dataset, metric and splits, each followed by its cases' models."""
    configured = (case for case in cases if case.config and case.dataset in run.datasets)
    groups = group_by(configured, lambda c: (c.dataset, c.metric, format_splits(run, c)))
    blocks, credited = [], set()
    for (dataset, metric, splits), group in groups.items():
        info = run.datasets[dataset]
        text = f"{dataset}: {format_dataset_summary(info, metric)}"
        text += "" if info.credit in credited else f" {info.credit}"
        credited.add(info.credit)
        blocks += [f"On {escape_markdown(text)} {splits}", "\n".join(iter_definitions(run, group))]
    return "\n\n".join(blocks)


def format_glossary(cases: list[Case]) -> str:
    """Define each method once, or once per group of datasets where its definition differs."""

    def format_definition(case: Case) -> str:
        if case.description or case.config is None:
            return _format_description(case)
        return format_code_span(format_config(case.config.estimator))

    lines = []
    for method, method_cases in group_by(cases, lambda case: case.method).items():
        variants = group_by(filter(format_definition, method_cases), format_definition)
        texts = list(variants)[:1]
        for text, group in list(variants.items())[1:]:
            datasets = format_list([case.dataset for case in group], limit=5)
            difference = text.removeprefix(escape_markdown(group[0].description)).strip()
            texts.append(f"On {escape_markdown(datasets)}: {difference.removeprefix('Members: ')}")
        if texts:
            lines.append(f"- **{escape_markdown(method)}**: {' '.join(texts)}")
    return "\n".join(lines)
