"""The sizes of the model: `paper`, as published, and `compact`, which two cores can train and run.

`miniature` is `paper` shrunk and otherwise unchanged, for comparing encoders on a laptop.
"""

from ..errors import MedPointsError
from ..inputs import shapes
from .config import EncoderConfig, LevelConfig, ModelConfig, TaskName

BALL_RADII = (0.1, 0.2, 0.4, 0.6, 0.8)


def _paper(task: TaskName, input_points: int, first_level: int) -> ModelConfig:
    levels = tuple(
        LevelConfig(first_level >> depth, channels, radius, vanilla_blocks=2, group_blocks=2)
        for depth, (channels, radius) in enumerate(zip((64, 64, 128, 256, 512), BALL_RADII, strict=True))
    )
    return ModelConfig(task, input_points, EncoderConfig(levels))


def _miniature(task: TaskName) -> ModelConfig:
    sizes = ((64, 32, 0.3), (32, 64, 0.6), (16, 128, 0.9))
    levels = tuple(LevelConfig(*size, vanilla_blocks=1, group_blocks=1) for size in sizes)
    encoder = EncoderConfig(levels, stem_channels=16, states=4, expand=1)
    return ModelConfig(task, 256, encoder, latent_channels=128, head_channels=(128,))


def _compact(*levels: LevelConfig, edge_neighbours: int = 12, states: int = 4) -> EncoderConfig:
    stem = levels[0].channels
    return EncoderConfig(
        levels, stem_channels=stem, stem_hidden=2 * stem, edge_neighbours=edge_neighbours, states=states, expand=1
    )


def _edges(points: int, channels: int, radius: float, blocks: int) -> LevelConfig:
    return LevelConfig(points, channels, radius, edge_blocks=blocks)


def _scanned(points: int, channels: int, radius: float, blocks: int, tokens: int) -> LevelConfig:
    return LevelConfig(points, channels, radius, 1, 1, edge_blocks=blocks, token_channels=tokens)


def _on_voxels(task: TaskName, *widths: int) -> ModelConfig:
    return ModelConfig(task, 0, EncoderConfig(tuple(LevelConfig(0, width, 0) for width in widths)), pipeline="compact")


# A vanilla block reads 48 tokens a point, so compact keeps the PSSM blocks for the levels with few points.
PRESETS: dict[str, dict[str, ModelConfig]] = {
    "paper": {
        "classify": _paper("classify", 2048, 1024),
        "segment": _paper("segment", 4096, 2048),
        "complete": _paper("complete", 2048, 2048),
    },
    "miniature": {task: _miniature(task) for task in ("classify", "segment", "complete")},
    "compact": {
        "classify": ModelConfig(
            "classify",
            512,
            _compact(_edges(512, 48, 0.2, 1), _edges(128, 96, 0.4, 2), _scanned(32, 160, 0.8, 1, 32)),
            pipeline="compact",
            latent_channels=256,
            head_channels=(256,),
            regressions=shapes.DIRECTIONS + shapes.LEVELS,
        ),
        "segment": ModelConfig(
            "segment",
            8192,
            _compact(
                _edges(8192, 80, 0.12, 1),
                _edges(2048, 128, 0.22, 3),
                LevelConfig(512, 192, 0.4, edge_blocks=1, scan_blocks=3),
                LevelConfig(128, 256, 0.8, scan_blocks=4),
                states=8,
            ),
            pipeline="compact",
            detail_blocks=5,
            regressions=6,
        ),
        "complete": ModelConfig(
            "complete",
            640,
            _compact(
                _edges(640, 48, 0.2, 1),
                LevelConfig(160, 96, 0.4, edge_blocks=2, scan_blocks=1),
                LevelConfig(32, 128, 0.9, edge_blocks=1, scan_blocks=2),
            ),
            pipeline="compact",
            latent_channels=128,
            completion_decoder="surface",
        ),
        "frame": ModelConfig(
            "frame",
            1024,
            _compact(_edges(1024, 48, 0.2, 1), _edges(256, 96, 0.4, 1), _scanned(32, 160, 0.9, 1, 32)),
            pipeline="compact",
            latent_channels=256,
            head_channels=(256,),
            regressions=3,
        ),
        "bones": _on_voxels("bones", 32, 48, 64),
        "solid": _on_voxels("solid", 32, 64, 96),
        "holes": ModelConfig(
            "holes",
            32768,
            _compact(_edges(32768, 48, 1.0, 4), edge_neighbours=16),
            pipeline="compact",
        ),
    },
}


def preset(name: str, task: str) -> ModelConfig:
    if task not in PRESETS.get(name, {}):
        known = "; ".join(f"{size} has {', '.join(tasks)}" for size, tasks in PRESETS.items())
        raise MedPointsError(f"There is no preset {name!r} for the task {task!r}: {known}.")
    return PRESETS[name][task]
