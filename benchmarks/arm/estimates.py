"""Fits the boards' rates to published times, and gives their errors on networks left out.

    python -m benchmarks.arm.estimates PUBLISHED FOLDER

PUBLISHED holds the .param files of ncnn's benchmark/ folder, and times.csv, with the columns
board, ghz, model, input (as 3x224x224) and min_ms. FOLDER keeps the counts, which take ten minutes.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

from benchmarks.arm.published import Published
from benchmarks.interleaved import print_header, print_row
from edgemeter.boards.emulated import EMULATED_BOARDS
from edgemeter.boards.rates import terms_of

OWN_TIMES = {
    "raspberry-pi-3": "Raspberry Pi 3B+",
    "raspberry-pi-4": "Raspberry Pi 4B",
    "raspberry-pi-5": "Raspberry Pi 5",
    "jetson-nano": "Jetson Nano",
    "jetson-orin-nano": "Jetson Orin Nano",
}
A53_BOARDS = ["Raspberry Pi 3B+", "Arduino UNO Q", "AXERA AX630C", "Snapdragon 410", "EAIDK 310"]
# The boards without times: the emulation that is most like their kin, and those kin.
KIN = {
    "coral": ("raspberry-pi-3", A53_BOARDS),
    "jetson-tx1": ("jetson-nano", ["Jetson Nano", "Jetson TX2 NX"]),
}
PULL = 0.5  # towards the proportions that all boards share; sixteen times hardly fix five rates
COVERAGE = 0.9  # of the errors that a range holds


def shares(published, emulated, board):
    """For each network, its terms over its cycles. Times the right rates, each row sums to 1."""
    work, cycles = published.work(EMULATED_BOARDS[emulated]), published.cycles[board]
    return {name: np.array(terms_of(work[name])) / cycles[name] for name in cycles}


def stacked(rows, left_out=None):
    return np.array([row for name, row in rows.items() if name != left_out])


def shared_proportions(matrices):
    """The rates that fit all boards best, when each board has only a factor of its own."""
    factors = [1 / matrix[:, 0].mean() for matrix in matrices]
    for _ in range(10):
        scaled = np.vstack([x * factor for x, factor in zip(matrices, factors, strict=True)])
        proportions = nnls(scaled, np.ones(len(scaled)))[0]
        factors = [best_factor(matrix @ proportions) for matrix in matrices]
    return proportions


def best_factor(ratios):
    return ratios.sum() / np.square(ratios).sum()


def fit(matrix, proportions):
    """The rates with the least relative errors, pulled towards the shared proportions."""
    prior = proportions * best_factor(matrix @ proportions)
    pull = PULL * np.diag(np.sqrt(np.square(matrix).mean(0)))
    return nnls(np.vstack([matrix, pull]), np.append(np.ones(len(matrix)), pull @ prior))[0]


def spread_of(ratios):
    return float(np.exp(np.quantile(np.abs(np.log(ratios)), COVERAGE, method="higher")))


def main(source, folder):
    published = Published(Path(source), Path(folder))
    own = {board: shares(published, board, name) for board, name in OWN_TIMES.items()}
    # A network that is left out is left out on every board.
    proportions = {
        name: shared_proportions([stacked(rows, name) for rows in own.values()])
        for name in [None, *published.shapes]
    }

    def fitted(boards, left_out=None):
        return fit(np.vstack([stacked(rows, left_out) for rows in boards]), proportions[left_out])

    def unseen(boards):
        """Estimates over published times, by network, from fits that have not seen it."""
        return [{name: x @ fitted(boards, name) for name, x in rows.items()} for rows in boards]

    ratios = {board: unseen([rows])[0] for board, rows in own.items()}

    def spread(board, left_out=None):
        """The wider of the board's own and that of all boards, as sixteen errors say little."""
        every = np.concatenate([stacked(rows, left_out) for rows in ratios.values()])
        return max(spread_of(stacked(ratios[board], left_out)), spread_of(every))

    print_header("Board", "Median error", "Worst", "Range", "Times in their range")
    for board, by_network in ratios.items():
        errors = np.abs(stacked(by_network) - 1)
        held = sum(max(x, 1 / x) <= spread(board, name) for name, x in by_network.items())
        cells = f"{np.median(errors):.1%}", f"{errors.max():.1%}", f"x{spread(board):.2f}"
        print_row(board, *cells, f"{held} of {len(errors)}")
    print("\nFor edgemeter/boards/rates.py:")
    for board, rows in own.items():
        print(board, tuple(fitted([rows]).round(3).tolist()), round(spread(board), 2))
    for board, (emulated, names) in KIN.items():
        kin = [shares(published, emulated, name) for name in names]
        between = spread_of(np.concatenate(list(map(stacked, unseen(kin)))))
        print(board, tuple(fitted(kin).round(3).tolist()), round(between, 2))


if __name__ == "__main__":
    main(*sys.argv[1:])
