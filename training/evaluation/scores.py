"""Collecting figures, and writing them out."""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from ...core.atomic import atomic_path

FORMAT_VERSION = 1
PROTOCOLS = ("authors", "sound", "pipeline")


class Scores:
    """Means of figures by the authors' protocol, by the sound one and of the public pipeline, and for each class."""

    def __init__(self, task: str, class_names: tuple[str, ...]) -> None:
        self.task, self.class_names = task, class_names
        self.confusion = np.zeros((len(class_names), len(class_names)), np.int64)
        self._overall: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in PROTOCOLS}
        self._by_class: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, protocol: str, figures: dict[str, Any]) -> None:
        for name, value in figures.items():
            self._overall[protocol][name].append(float(value))

    def add_class(self, kind: int, figures: dict[str, Any]) -> None:
        for name, value in figures.items():
            self._by_class[self.class_names[kind]][name].append(float(value))

    def summary(self) -> dict[str, Any]:
        classes = {
            name: {"subjects": len(next(iter(figures.values())))} | _means(figures)
            for name, figures in sorted(self._by_class.items())
        }
        overall = {protocol: _means(figures) for protocol, figures in self._overall.items()}
        return {"version": FORMAT_VERSION, "task": self.task, **overall, "classes": classes}

    def tables(self) -> str:
        summary = self.summary()
        overall = [
            {"protocol": protocol, "figure": name, "value": value}
            for protocol in PROTOCOLS
            for name, value in summary[protocol].items()
        ]
        return f"{table(overall)}\n\n{table([{'class': name} | row for name, row in summary['classes'].items()])}"

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        write_text(folder / "scores.json", json.dumps(self.summary(), indent=1))
        write_text(folder / "scores.md", self.tables())
        if self.confusion.any():
            self._plot(folder / "confusion.png")

    def _plot(self, path: Path) -> None:
        from matplotlib.figure import Figure

        seen = np.flatnonzero(self.confusion.sum(0) + self.confusion.sum(1))
        counts, names = self.confusion[np.ix_(seen, seen)], [self.class_names[kind] for kind in seen]
        figure = Figure(figsize=(4 + len(seen) / 5, 3 + len(seen) / 5), layout="constrained")
        axes = figure.subplots()
        image = axes.imshow(counts / counts.sum(1, keepdims=True).clip(1), cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(seen)), names, rotation=90, parse_math=False)
        axes.set_yticks(range(len(seen)), names, parse_math=False)
        axes.set(xlabel="predicted", ylabel="true")
        figure.colorbar(image, label="share of the true class", shrink=0.7)
        with atomic_path(path) as temporary:
            figure.savefig(temporary, dpi=120)


def table(rows: list[dict[str, Any]]) -> str:
    """Markdown, aligned so that it also reads in a terminal."""

    def cell(value: Any) -> str:
        return f"{value:.4f}" if isinstance(value, float) else " ".join(str(value).split()).replace("|", "\\|")

    lines = [list(rows[0]), *([cell(value) for value in row.values()] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as temporary:
        temporary.write_text(f"{text}\n", encoding="utf-8")


def _means(figures: dict[str, list[float]]) -> dict[str, float]:
    return {name: float(np.mean(values)) for name, values in figures.items()}
