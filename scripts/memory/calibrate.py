#!/usr/bin/env python3
"""Score `fleet fit` on the measured runs, and say how the fitted constants should move.

The leave-one-model-out row refits the constants without each model in turn, and scores that model's runs.
"""

from __future__ import annotations

import argparse
import json
import math
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[2]
DATA = REPOSITORY / "tests" / "data"
# Each is fitted on the runs whose last term it is. The first is each card's; the others are in src/estimate/driver.rs.
TERMS = ("process", "blas", "further_contexts")

Record = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """One run on one GPU, in MiB."""

    run: str
    model: str
    terms: tuple[str, ...]
    measured: float
    peak: float
    budget: float

    def moved(self, shifts: dict[str, float]) -> Outcome:
        shift = sum(shifts[term] for term in self.terms)
        return Outcome(self.run, self.model, self.terms, self.measured, self.peak + shift, self.budget + shift)


class Estimator:
    def __init__(self, binary: str, folder: Path) -> None:
        self.binary = binary
        self.folder = folder
        self.skeleton = cache(self._write_skeleton)
        self.help_file = cache(self._write_help)

    def _write_skeleton(self, name: str) -> str:
        out = self.folder / f"{Path(name).name}.gguf"
        paths = [REPOSITORY / "scripts/models/skeleton.py", DATA / f"specs/{name}.json", out]
        return subprocess.check_output([sys.executable, *paths], text=True).strip()

    def _write_help(self, build: str) -> str:
        """The build's flags and defaults, laid out as `--help` does."""
        path = self.folder / f"{build}.txt"
        with path.open("w") as file:
            for name, flag in json.loads((DATA / f"builds/{build}.json").read_text())["flags"].items():
                print(", ".join([name, *flag.get("also", [])]) + " X" * flag.get("values", 0), file=file)
                print(" " * 40 + (f"(default: {flag['default']})" if "default" in flag else ""), file=file)
        return str(path)

    def outcome(self, run: Record) -> Outcome:
        command = [self.binary, "fit", "--format", "json", "--card", run["card"]]
        command += ["--runtime", self.help_file(run["llama_cpp"]), "--", "-m", self.skeleton(run["model"])]
        command += [self.skeleton(arg[1:]) if arg.startswith("@") else arg for arg in run["args"]]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode > 1:
            sys.exit(f"{run['id']}: {done.stderr.strip()}")
        device = json.loads(done.stdout)["instances"][0]["devices"][0]
        terms = tuple(term for term in TERMS if device["overhead"][f"{term}_mib"])
        return Outcome(run["id"], run["model"], terms, run["gpu_peak_mib"], device["peak_mib"], device["budget_mib"])


def fit_shifts(outcomes: Sequence[Outcome]) -> dict[str, float]:
    """How far each constant must move to make the median error zero."""
    shifts = dict.fromkeys(TERMS, 0.0)
    for term in TERMS:
        moved = [outcome.moved(shifts) for outcome in outcomes if outcome.terms[-1] == term]
        shifts[term] = median([outcome.measured - outcome.peak for outcome in moved] or [0.0])
    return shifts


def leave_one_model_out(outcomes: Sequence[Outcome]) -> list[Outcome]:
    models = {outcome.model for outcome in outcomes}
    shifts = {model: fit_shifts([other for other in outcomes if other.model != model]) for model in models}
    return [outcome.moved(shifts[outcome.model]) for outcome in outcomes]


def summary(label: str, outcomes: Sequence[Outcome]) -> str:
    errors = sorted(abs(outcome.peak - outcome.measured) for outcome in outcomes)
    spare = [outcome.budget - outcome.measured for outcome in outcomes]
    figures = (median(errors), errors[math.ceil(0.95 * len(errors)) - 1], errors[-1], min(spare), median(spare))
    return f"{label:22}{len(outcomes):6}" + "".join(f"{figure:9.0f}" for figure in figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", help="the fleet program")
    parser.add_argument("runs", type=Path, nargs="*", default=sorted(DATA.glob("runs/*.jsonl")))
    parser.add_argument("--worst", type=int, default=0, help="list this many of the worst runs")
    args = parser.parse_args()
    runs = [json.loads(line) for path in args.runs for line in path.read_text().splitlines()]
    with tempfile.TemporaryDirectory() as folder:
        estimator = Estimator(args.binary, Path(folder))
        on_one_cuda_card = [run for run in runs if run.get("gpus", 1) == 1 and "backend" not in run]
        outcomes = [estimator.outcome(run) for run in on_one_cuda_card if "gpu_peak_mib" in run and "error" not in run]

    print(f"{'MiB':28}{'error of the peak':>27}{'budget above it':>18}")
    print(f"{'runs':>28}" + "".join(f"{title:>9}" for title in ("median", "p95", "most", "least", "median")))
    print(summary("as built", outcomes))
    print(summary("leave one model out", leave_one_model_out(outcomes)))
    print("\nMove the constants by: " + ", ".join(f"{term} {mib:+.0f}" for term, mib in fit_shifts(outcomes).items()))
    for outcome in sorted(outcomes, key=lambda outcome: -abs(outcome.peak - outcome.measured))[: args.worst]:
        print(f"{outcome.peak - outcome.measured:+9.0f}  {outcome.run}")


if __name__ == "__main__":
    main()
