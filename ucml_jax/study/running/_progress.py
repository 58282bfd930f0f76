"""Reporting a study's progress on standard error."""

import collections
import sys

import tqdm

from ucml_jax.study.running._cells import Cell, Job


class Progress:
    """A line as each method ends on each data set, and on a terminal a bar beneath them."""

    def __init__(self, jobs: list[Job], pending: list[Job], shown: bool) -> None:
        self._shown = shown
        self._left = collections.Counter(map(self._name, pending))
        self._cells: dict[str, list[Cell]] = collections.defaultdict(list)
        self._total, to_run = (sum(len(j.trial.numbers) for j in each) for each in (jobs, pending))
        self._done = self._total - to_run
        self.write(f"{to_run} cells to compute, {self._done} found in the store")
        hidden = not (shown and to_run and sys.stderr.isatty())
        self._bar = None if hidden else tqdm.tqdm(total=to_run, unit="cell", leave=False)

    def advance(self, job: Job, cells: list[Cell]) -> None:
        name = self._name(job)
        self._left[name] -= 1
        self._cells[name] += cells
        self._done += len(cells)
        if self._bar is not None:
            self._bar.update(len(cells))
        if not self._left[name]:
            ended = self._cells.pop(name)
            failures = sum(cell.scores is None for cell in ended)
            remark = f", {failures} FAILED" if failures else ""
            seconds = sum(cell.seconds for cell in ended)
            self.write(f"[{self._done}/{self._total}] {name}: {seconds:.1f} s{remark}")

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def write(self, line: str) -> None:
        if self._shown:
            tqdm.tqdm.write(line, sys.stderr, nolock=True)

    @staticmethod
    def _name(job: Job) -> str:
        tags = (f"{name} {value}" for name, value in job.trial.tags.items())
        return ", ".join([job.trial.dataset.name, *tags, job.contender.name])
