"""Counts the instructions of any converter's file on an emulated board."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from edgemeter.devices.emulation.launching import python_of
from edgemeter.schemas.bundle import Sample

ONCE = Path(__file__).resolve().with_name("once.py")
MNN = "MNN==3.6.1"


def count(board, packages, file, sample, tolerance=1e-3, half=False):
    """The millions of instructions in one inference, or the reason why there is no count.

    The output must be right, to within `tolerance` of its range.
    """
    with TemporaryDirectory() as scratch:
        output = Path(scratch, "output.npy")
        command = [python_of(board, packages), ONCE, file, sample, output, *["half"] * half]
        ended = subprocess.run(command, capture_output=True, text=True)
        if not output.exists():
            print(file, ended.stderr.strip().splitlines()[-1:], file=sys.stderr)
            return "does not run"
        actual, expected = np.load(output).ravel(), Sample.load(sample).outputs[0].ravel()
    limit = tolerance * np.ptp(expected)
    if actual.size != expected.size or not np.abs(actual - expected).max() <= limit:
        return "wrong"
    return json.loads(ended.stdout.splitlines()[-1])["instructions"] / 1e6
