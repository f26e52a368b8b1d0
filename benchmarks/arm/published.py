"""The one-thread times that people published for ncnn's benchmark networks, and their counts."""

import csv
import json
import os
from collections import defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.arm.without_arithmetic import python_without_arithmetic
from edgemeter.backends.ncnn.backend import NCNN
from edgemeter.benchmark.measurement import count_warm
from edgemeter.boards.emulated import PREFIX
from edgemeter.devices.agent import start_agent
from edgemeter.devices.inventory import DeviceSpec
from edgemeter.options.sampling import Timeouts
from edgemeter.schemas.results import Work

WEIGHT_BYTES = 1 << 29  # more than any of the networks reads


class Published:
    """A folder with a .param file for each network, and times.csv."""

    def __init__(self, folder, kept):
        self.folder, self.kept = folder, kept
        self.cycles, self.shapes = defaultdict(dict), {}  # by board and network; by network
        with open(folder / "times.csv", newline="") as file:
            for row in csv.DictReader(file):
                cycles = float(row["min_ms"]) * float(row["ghz"]) * 1e6
                self.cycles[row["board"]][row["model"]] = cycles
                self.shapes[row["model"]] = (1, *map(int, row["input"].split("x")))

    def work(self, board):
        """Each network's work on an emulated board. It is counted unless `kept` has it."""
        path = self.kept / f"{board.name}.json"
        if not path.exists():
            self.kept.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(dict(self._count(board))))
        return {name: Work(**fields) for name, fields in json.loads(path.read_text()).items()}

    def _count(self, board):
        python, timeouts = str(python_without_arithmetic(board)), Timeouts().under_emulation()
        spec = DeviceSpec(board.name, PREFIX + board.name, python, timeouts=timeouts)
        with TemporaryDirectory() as scratch, start_agent(spec) as agent:
            zeros = Path(scratch, "zeros.bin")
            zeros.touch()
            os.truncate(zeros, WEIGHT_BYTES)
            options = {"weights": str(zeros), "half": board.rates.precision == "fp16"}
            for name, shape in self.shapes.items():
                path = agent.upload(self.folder / f"{name}.param")
                model = agent.load(NCNN.runner, path, name, **options)
                _, work = count_warm(agent, NCNN, model, [np.full(shape, 0.01, np.float32)])
                yield name, work.model_dump()
