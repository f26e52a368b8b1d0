"""Turns the work that was counted on an emulated board into an estimate of its time."""

from edgemeter.benchmark.measurement import Measurement
from edgemeter.boards.emulated import EmulatedBoard
from edgemeter.boards.rates import RUNTIME
from edgemeter.planning.rows import Row
from edgemeter.schemas.bundle import WHOLE_MODEL, Part
from edgemeter.schemas.enums import Method
from edgemeter.schemas.results import FRAME, Count, Work

UNFITTED_SPREAD = 1.5  # a judgement: there are no times to fit it to


def _board_of(row: Row) -> EmulatedBoard:
    assert row.device.spec.emulated
    return row.device.spec.emulated


def estimate_ms(row: Row, work: Work) -> float:
    """The time that the row's real board would take for this work."""
    board = _board_of(row)
    return board.rates.cycles(work) / board.ghz / 1e6


def count_record(row: Row, part: Part, measurement: Measurement) -> Count:
    """The record of a part that has been counted."""
    work, file = measurement.work, measurement.runnable.file
    assert work
    ms = estimate_ms(row, work)
    spread = _board_of(row).rates.spread if _is_as_published(row) else UNFITTED_SPREAD
    spread = max(spread, UNFITTED_SPREAD) if part.name == FRAME else spread  # it is no network
    return Count(
        part=part.name,
        module=part.module,
        method=Method.WHOLE if part.name in (WHOLE_MODEL, FRAME) else Method.BLOCK_FILE,
        file=file.path if file else "",
        parity=measurement.parity,
        parity_limit=measurement.parity_limit,
        work=work,
        estimate_ms=ms,
        low_ms=ms / spread,
        high_ms=ms * spread,
    )


def basis_of(row: Row) -> str:
    """What a row's estimates and their ranges rest on, for its report."""
    rates = _board_of(row).rates
    if not _is_as_published(row):
        return (
            f"The rates are those of {RUNTIME} {rates.precision}, as no other times are published. "
            f"So the range is wider: a factor of {UNFITTED_SPREAD:g} each way, by judgement."
        )
    if rates.other_boards:
        return (
            f"This board has no published times. The rates are fitted to those of "
            f"{rates.other_boards}, and the range covers the spread between them."
        )
    return (
        "The rates are fitted to this board's published times. The range comes from the errors on "
        "networks that were left out of the fit."
    )


def _is_as_published(row: Row) -> bool:
    return (row.backend.name, row.precision) == (RUNTIME, _board_of(row).rates.precision)
