"""Where the viewer keeps its own files."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from platformdirs import PlatformDirs


@dataclass(frozen=True)
class Folders:
    settings: Path
    recovery: Path
    log: Path

    @classmethod
    def of_user(cls) -> Folders:
        places = PlatformDirs("medpoints", appauthor=False)
        return cls(
            places.user_config_path / "viewer.ini",
            places.user_state_path / "recovery",
            places.user_log_path / "viewer.log",
        )

    @classmethod
    def under(cls, folder: Path) -> Folders:
        return cls(folder / "viewer.ini", folder / "recovery", folder / "viewer.log")
