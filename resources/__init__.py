"""Files that ship with MedPoints."""

from pathlib import Path

ROOT = Path(__file__).parent
SAMPLE = ROOT / "sample" / "chest.ply"
SAMPLE_LABEL_MAP = ROOT / "sample" / "chest.nii.gz"
WEIGHTS = ROOT / "weights"
