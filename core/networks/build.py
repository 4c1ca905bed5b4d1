"""From a configuration to a network."""

from torch import nn

from ..inputs import defects, frame, holes, masks, scenes, shapes
from .baselines import BaselineEncoder
from .bone_finder import BoneFinder
from .classifier import Classifier
from .completers import FoldingCompleter, PatchCompleter
from .config import ModelConfig
from .encoder import PointSSMEncoder
from .segmenter import Segmenter
from .surface_completer import SurfaceCompleter
from .unet import UNet

_FEATURES = {
    "classify": shapes.FEATURES,
    "segment": scenes.FEATURES,
    "complete": masks.FEATURES,
    "frame": frame.FEATURES,
    "holes": holes.FEATURES,
}


def build_network(config: ModelConfig, classes: int) -> nn.Module:
    if config.task == "bones":
        return BoneFinder(config)
    if config.task == "solid":
        return UNet(config, defects.FEATURES, classes)
    kind = PointSSMEncoder if config.encoder.name == "pssm" else BaselineEncoder
    encoder = kind(config.encoder, _FEATURES[config.task] if config.compact else 3)
    match config.task:
        case "classify":
            return Classifier(encoder, config, classes + config.regressions)
        case "frame":
            return Classifier(encoder, config, frame.OUTPUTS + config.regressions)
        case "segment" | "holes":
            return Segmenter(encoder, config, classes)
        case "complete" if config.completion_decoder == "surface":
            return SurfaceCompleter(encoder, config, classes)
        case "complete":
            return (PatchCompleter if config.completion_decoder == "patches" else FoldingCompleter)(encoder, config)
