"""The paper's Table 1, of encoders, and Table 2, of switches: one run a row, all with the same settings."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ...core.networks.models import load_model
from ..config import RunConfig
from ..data.prepared import Dataset
from ..loop import Run
from .protocols import evaluate
from .scores import FORMAT_VERSION, PROTOCOLS, table, write_text

# Each row is its run's folder, and its encoder's settings. A row that both tables have is trained once.
_OURS = ("pssm", {})
_POINTMAMBA = ("pointmamba", {"name": "pointmamba"})
TABLES: dict[str, dict[str, tuple[str, dict[str, Any]]]] = {
    "table1": {
        "PointNet": ("pointnet", {"name": "pointnet"}),
        "PointNet++": ("pointnet2", {"name": "pointnet++"}),
        "DGCNN": ("dgcnn", {"name": "dgcnn"}),
        "PCT": ("pct", {"name": "pct"}),
        "PointMamba": _POINTMAMBA,
        "PSSM": _OURS,
    },
    "table2": {
        "attention, no neighbours": ("attention", {"name": "pointmamba", "mixer": "attention"}),
        "PSSM, no neighbours": _POINTMAMBA,
        "PSSM, ball query": ("ball", {"grouping": "ball", "scans": False}),
        "PSSM, ball query, scans": ("ball-scans", {"grouping": "ball"}),
        "PSSM, feature kNN, scans": _OURS,
    },
}


def reproduce(name: str, config: RunConfig, out: Path, report: Callable[[str], None]) -> None:
    test, rows = Dataset.read(Path(config.data)).split("test", config.fold or None), []
    for title, (folder, encoder) in TABLES[name].items():
        report(title)
        run = Run(config.replace(encoder=config.encoder | encoder), out / config.task / folder, report)
        best = run.train()
        if not run.accelerator.is_main_process:
            continue
        model = load_model(config.task, best, run.accelerator.device)
        scores = evaluate(model, test)
        scores.write(best.parent)
        summary = scores.summary()
        figures = {f"{key} ({protocol})": value for protocol in PROTOCOLS for key, value in summary[protocol].items()}
        weights = sum(tensor.numel() for tensor in model.network.parameters())
        rows.append({"model": title, "weights": weights, "steps": run.position.step} | figures)
    if rows:
        write_text(out / f"{name}-{config.task}.json", json.dumps({"version": FORMAT_VERSION, "rows": rows}, indent=1))
        write_text(out / f"{name}-{config.task}.md", table(rows))
        report(table(rows))
