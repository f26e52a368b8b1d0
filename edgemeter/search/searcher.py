"""One search on a trained supernet. Every process runs it; only the first writes and measures."""

import math
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from edgemeter.errors import EdgemeterError
from edgemeter.files import require_writable
from edgemeter.models.trained import weights_file
from edgemeter.options.training import LatencyOptions
from edgemeter.own_files import OwnFiles
from edgemeter.progress import Progress
from edgemeter.schemas.checkpoint import ArchitectureSpec, CheckpointMetadata
from edgemeter.schemas.search import LEDGER, Latency, Ledger
from edgemeter.search.evolution import Strategy, evolve, ranked
from edgemeter.search.limit import Timed, best_within, draw_sample, fit_predictor, measure_finalists
from edgemeter.search.measuring import CandidateTimer
from edgemeter.search.predictor import describe_errors
from edgemeter.search.report import Findings, SavedCandidate, summary, write_report
from edgemeter.search.scoring import CandidateScorer
from edgemeter.search.spaces import Genome
from edgemeter.search.supernet import Supernet
from edgemeter.statistics import pareto_front
from edgemeter.tasks.dataset import Reader
from edgemeter.training.distributed import DistributedContext
from edgemeter.workflows.candidates import Setting

WINNER = "winner.safetensors"
OTHERS = "finalists"
FINALISTS = 5  # that a search by accuracy alone writes
SAVE_EVERY_SECONDS = 2
CALIBRATION_FRAMES = 32


@dataclass
class Searcher:
    """Evolves candidates, caches their scores and times in the ledger, and writes the winner."""

    supernet: Supernet
    metadata: CheckpointMetadata
    frames: Sequence[Reader]
    parameters: tuple[int, int]  # the fewest and the most that are admitted
    ledger: Ledger
    folder: Path
    context: DistributedContext
    progress: Progress

    def __post_init__(self) -> None:
        self._scorer = CandidateScorer(
            self.supernet, self.metadata, self.frames, self.context, self.ledger.scores
        )
        self._space = self.supernet.space
        self._saved_at = time.monotonic()

    def by_accuracy(self, strategy: Strategy) -> str:
        """Search for the most accurate candidate. Returns the report's summary."""
        findings = Findings(self._space, strategy, len(self.frames))
        self._evolve(findings, self._size_allowed)
        best = ranked(findings.generations)[:FINALISTS]
        if not best:
            low, high = self.parameters
            raise EdgemeterError(
                f"Found no candidate with {low:,} to {high:,} parameters. "
                "Widen --min-parameters and --max-parameters."
            )
        return self._finish(findings, best[0][0], [genome for genome, _ in best[1:]])

    def by_latency(
        self, strategy: Strategy, find_setting: Callable[[], Setting], options: LatencyOptions
    ) -> str:
        """Search for the most accurate candidate within any latency limit. Returns the summary."""
        limit_ms = options.max_latency or math.inf
        setting = self.context.from_leader(lambda: str(find_setting()))
        findings = Findings(self._space, strategy, len(self.frames), setting, limit_ms)
        findings.is_estimated = self.context.from_leader(lambda: find_setting().is_emulated)
        measure = partial(self._measure, find_setting, options)
        sample = draw_sample(self._space, options.samples, self._size_allowed)
        times = measure(sample)
        predictor, findings.predictor_errors = fit_predictor(self._space, sample, times)
        self.progress.note(describe_errors(findings.predictor_errors))
        self._evolve(
            findings, lambda genome: predictor(genome) <= limit_ms and self._size_allowed(genome)
        )
        ranking = ranked(findings.generations)
        finalists = measure_finalists(ranking, predictor, options, measure)
        sampled = map(Timed, sample, self._score(sample), times)
        by_key = {self._space.key(timed.genome): timed for timed in [*sampled, *finalists]}
        findings.timed = list(by_key.values())
        front = pareto_front(findings.timed, Timed.costs)
        winner = best_within(findings.timed, limit_ms)
        others = [timed.genome for timed in front]
        text = self._finish(findings, winner.genome if winner else None, others)
        if winner is None:
            took = "is estimated at" if findings.is_estimated else "took"
            raise EdgemeterError(
                f"No candidate met {limit_ms:g} ms as {setting}: the fastest of those tried "
                f"{took} {front[0].time.median_ms:.3g} ms. Run again with a higher "
                f"--max-latency; {self.folder} keeps the supernet, the scores and the times."
            )
        return text

    def _size_allowed(self, genome: Genome) -> bool:
        return self.parameters[0] <= self.supernet.count_parameters(genome) <= self.parameters[1]

    def _evolve(self, findings: Findings, admits: Callable[[Genome], bool]) -> None:
        total = findings.strategy.generations + 1
        self.progress.step("Searching", 0, total)
        for scored in evolve(self._space, findings.strategy, admits, self._score):
            findings.generations.append(scored)
            self.progress.step("Searching", len(findings.generations), total)

    def _score(self, genomes: list[Genome]) -> list[float]:
        try:
            return self._scorer(genomes, lambda: self._save(SAVE_EVERY_SECONDS))
        finally:
            self._save()

    def _measure(
        self, find_setting: Callable[[], Setting], options: LatencyOptions, genomes: list[Genome]
    ) -> list[Latency]:
        def measure() -> list[Latency]:
            key, setting = self._space.key, find_setting()
            times = self.ledger.times.setdefault(str(setting), {})
            inputs = torch.cat([batch for batch, _ in self._scorer.batches[:CALIBRATION_FRAMES]])
            inputs = inputs[:CALIBRATION_FRAMES].cpu().contiguous()
            timer = CandidateTimer(
                self.supernet, setting, options.timing, inputs.numpy(), self.progress
            )
            for group in timer.measure([genome for genome in genomes if key(genome) not in times]):
                times.update(group)
                self._save()
            return [times[key(genome)] for genome in genomes]

        return self.context.from_leader(measure)

    def _save(self, after_seconds: float = 0) -> None:
        if self.context.leads and time.monotonic() - self._saved_at >= after_seconds:
            OwnFiles(self.folder).write(LEDGER, self.ledger.as_text())
            self._saved_at = time.monotonic()

    def _finish(self, findings: Findings, winner: Genome | None, others: list[Genome]) -> str:
        """Write the checkpoints and the report, and return its summary ("" in other processes)."""
        if not self.context.leads:
            return ""
        files = OwnFiles(self.folder)
        timed = {self._space.key(candidate.genome): candidate for candidate in findings.timed}

        def write(genome: Genome, name: str) -> SavedCandidate:
            key = self._space.key(genome)
            accuracy = self.ledger.scores[key]
            config = self._space.config(genome, self.supernet.classes)
            changes = {"genes": config.model_dump(), "validation": {"top1": accuracy}}
            metadata = self.metadata.model_copy(update=changes)
            files.write(name, weights_file(self.supernet.take_out(genome), metadata))
            fields = metadata.model_dump(include=set(ArchitectureSpec.model_fields))
            spec = ArchitectureSpec.model_validate(fields)
            files.write(str(Path(name).with_suffix(".json")), spec.as_text())
            parameters = self.supernet.count_parameters(genome)
            return SavedCandidate(name, accuracy, parameters, timed.get(key))

        files.remove(_candidates_in(self.folder))
        for number, genome in enumerate(others, start=1):
            findings.others.append(write(genome, f"{OTHERS}/finalist-{number}.safetensors"))
        if winner:
            findings.winner = write(winner, WINNER)
        write_report(self.folder, findings)
        return summary(findings)


def check_search_folder(folder: Path) -> None:
    """Raise if a search could not write there, or would replace the user's files."""
    require_writable(folder)
    names = [LEDGER, "report.md", "accuracy.png", "genes.png", "front.png", *_candidates_in(folder)]
    files = OwnFiles(folder)
    if not files.has_list and (folder / LEDGER).is_file():
        with suppress(EdgemeterError):
            Ledger.load(folder / LEDGER)
            files.adopt(names)
    files.require_free(names)


def _candidates_in(folder: Path) -> list[str]:
    pattern = rf"(winner|{OTHERS}/finalist-\d+)\.(safetensors|json)"
    paths = [*folder.glob("*"), *folder.glob(f"{OTHERS}/*")]
    names = (path.relative_to(folder).as_posix() for path in paths)
    return [name for name in names if re.fullmatch(pattern, name)]
