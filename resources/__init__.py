"""Files that ship with MedPoints."""

from pathlib import Path

ROOT = Path(__file__).parent
SAMPLE = ROOT / "sample" / "chest.ply"
WEIGHTS = ROOT / "weights"
