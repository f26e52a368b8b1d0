"""The CSV files: the report, with a row for each measurement, and a profile."""

import csv
import io
from collections.abc import Sequence

from edgemeter.reports.analysis.values import (
    frame_ms,
    is_lossy,
    margin_of,
    metrics_in,
    metrics_of,
    wrong_parts,
)
from edgemeter.reports.tables.board import board_columns
from edgemeter.schemas.bundle import WHOLE_MODEL
from edgemeter.schemas.profile import Profile
from edgemeter.schemas.results import SCORING, Count, Result, Timing
from edgemeter.statistics import estimate, outliers, percentile, time_of
from edgemeter.tasks.registry import METRICS

FIRST_COLUMNS = [
    *("model", "device", "runtime", "precision", "part"),
    *("median_ms", "ci_low_ms", "ci_high_ms", "samples", "method", "file"),
]
FORMULA_STARTS = ("=", "+", "-", "@")

Cell = str | int | float | None


def to_csv(results: Sequence[Result]) -> str:
    text = io.StringIO()
    rows = measurements(results)
    scores = [score_column(name) for name in metrics_in(results)]
    columns = [*FIRST_COLUMNS, *scores, "parity", "empty_call_ms", "data", "frames"]
    if any(result.precision.is_quantized for result in results):
        columns += ["quantization_loss", "first_ms"]
    timings = [timing for result in results for timing in result.timings]
    columns += next((board_columns(timing) for timing in timings if timing.conditions), [])
    if any(result.failures or wrong_parts(result) or is_lossy(result) for result in results):
        columns.append("failure")
    if any(timing.without_copies_ms for timing in timings):
        columns.append("without_copies_ms")
    columns += ["p90_ms", "p99_ms", "outliers", "parameters", "macs", "size_bytes"]
    if any(result.threads > 1 for result in results):
        columns.append("threads")
    extra = ["input_shape", *(f"{name}_margin" for name in scores), "measured_at"]
    extra += ["estimate_ms", "estimate_low_ms", "estimate_high_ms", "instructions"]
    extra += ["frame_ms", "frames_per_second", "preprocessing_ms", "decoding_ms"]
    extra += ["frame_estimate_ms", "estimated_frames_per_second", "frame_instructions"]
    columns += [name for name in extra if any(row.get(name) is not None for row in rows)]
    writer = csv.DictWriter(text, columns)
    writer.writeheader()
    for row in rows:
        writer.writerow({name: _written(row.get(name)) for name in columns})
    return text.getvalue()


def score_column(name: str) -> str:
    """A score's column. That of a metric of the user's can be no other column's."""
    return name if name in METRICS else f"metric_{name}"


def profile_csv(profile: Profile) -> str:
    """A row for each module, slowest first. `share` is of the whole model's time."""
    text = io.StringIO()
    writer = csv.writer(text)
    estimates = ["estimate_ms", "instructions"] if profile.instructions else []
    writer.writerow(["module", "operators", "median_ms", "share", "macs", *estimates])
    for module in profile.slowest_first:
        ms = float(profile.ms[module])
        operators = " ".join(profile.operators.get(module, ()))
        macs = round(profile.macs.get(module, 0))
        share = ms / profile.whole_ms
        cells: list[Cell] = [module, operators, None if estimates else ms, share, macs]
        cells += [ms, round(share * profile.instructions)] if estimates else []
        writer.writerow(map(_written, cells))
    return text.getvalue()


def measurements(results: Sequence[Result]) -> list[dict[str, Cell]]:
    """A row for each timed or failed part of each result, keyed by column name."""
    all_rows: list[dict[str, Cell]] = []
    for result in results:
        rows = {run.part: _row(result, run) for run in result.parts}
        for step, cause in result.failures.items():
            part = WHOLE_MODEL if step == SCORING else step
            rows.setdefault(part, _names(result, part))["failure"] = cause
        for timing in wrong_parts(result):
            rows[timing.part].setdefault("failure", "wrong outputs")
        if is_lossy(result) and WHOLE_MODEL in rows:
            rows[WHOLE_MODEL].setdefault("failure", "loses more than --max-loss")
        all_rows += rows.values()
    return all_rows


def _names(result: Result, part: str) -> dict[str, Cell]:
    return {
        "model": result.model.name,
        "device": result.device.name,
        "runtime": result.runtime_label,
        "precision": result.precision,
        "threads": result.threads,
        "input_shape": result.input_label or None,
        "part": part,
        "measured_at": result.measured_at,
    }


def _times(timing: Timing) -> dict[str, Cell]:
    time = time_of(timing)
    low_ms, high_ms = time.interval_ms or (None, None)
    cells: dict[str, Cell] = {
        **board_columns(timing),
        "median_ms": time.median_ms,
        "ci_low_ms": low_ms,
        "ci_high_ms": high_ms,
        "samples": time.samples,
        "first_ms": timing.first_ms,
        "p90_ms": percentile(timing, 90),
        "p99_ms": percentile(timing, 99),
        "outliers": outliers(timing),
    }
    if timing.without_copies_ms:
        cells["without_copies_ms"] = estimate(timing.without_copies_ms).median_ms
    return cells


def _estimates(count: Count) -> dict[str, Cell]:
    return {
        "estimate_ms": count.estimate_ms,
        "estimate_low_ms": count.low_ms,
        "estimate_high_ms": count.high_ms,
        "instructions": count.work.instructions,
    }


def _frame(result: Result) -> dict[str, Cell]:
    if not ((frame := result.frame) and (ms := frame_ms(result))):
        return {}
    if isinstance(frame, Count):
        return {
            "frame_estimate_ms": ms,
            "estimated_frames_per_second": 1000 / ms,
            "frame_instructions": frame.work.instructions,
        }
    steps = {
        f"{x}_ms": estimate(frame.steps_ms[x]).median_ms for x in ("preprocessing", "decoding")
    }
    return {"frame_ms": ms, "frames_per_second": 1000 / ms, **steps}


def _row(result: Result, run: Timing | Count) -> dict[str, Cell]:
    row: dict[str, Cell] = {
        **_names(result, run.part),
        **(_times(run) if isinstance(run, Timing) else _estimates(run)),
        "method": run.method,
        "file": run.file,
        "parity": run.parity,
        "empty_call_ms": result.empty_call_ms,
    }
    if run.part == WHOLE_MODEL:
        model = result.model
        row.update(parameters=model.parameters, macs=model.macs, size_bytes=result.size_bytes)
        row.update(_frame(result))
    if run.part == WHOLE_MODEL and result.quantization:
        row["quantization_loss"] = result.quantization.loss
    if run.part == WHOLE_MODEL and result.accuracy and (metrics := metrics_of(result)):
        row.update(data=result.accuracy.data, frames=result.accuracy.frames)
        row.update({score_column(name): score for name, score in metrics.items()})
        row.update({f"{score_column(name)}_margin": margin_of(result, name) for name in metrics})
    return row


def _written(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return f"{cell:.6g}"
    # A leading apostrophe stops a spreadsheet from running the text as a formula.
    if isinstance(cell, str) and cell.lstrip().startswith(FORMULA_STARTS):
        return f"'{cell}"
    return cell
