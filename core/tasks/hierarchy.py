"""A record of one forward pass: what each level of the encoder keeps, reads and scans."""

from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from ..data.cloud import Cloud
from ..data.forward_pass import Ablation, ForwardPass, LevelView, ScanView
from ..errors import MedPointsError
from ..inputs.scenes import DENSE_POINTS
from ..inputs.views import batched
from ..networks.models import Model, ModelChoice, load_model, task_of
from ..networks.pssm import Mamba, Orders
from ..runtime.devices import DeviceChoice, run_on
from .naming import shape_inputs
from .sampling import sample_of
from .segment.inference import Inference
from .segment.relabelling import rows_to_show, unknown_to


def hierarchy(cloud: Cloud, *, model: ModelChoice = None, device: DeviceChoice = None) -> ForwardPass:
    """The first of the passes that a segmentation or a classification makes. By default, of the shipped segmenter."""
    return run_on(device, partial(_forward_pass, cloud, model))[0]


def _forward_pass(cloud: Cloud, choice: ModelChoice, device: torch.device) -> ForwardPass:
    task = choice.config.task if isinstance(choice, Model) else task_of(choice) if choice else "segment"
    if task not in ("segment", "classify"):
        raise MedPointsError("Only a model that segments or classifies reads a whole cloud. Choose one of those.")
    model = load_model(task, choice, device)
    if task == "segment":
        rows = rows_to_show(cloud.labelling, unknown_to(model.class_names, cloud, by_class=False))
        rows = rows if len(rows) else np.arange(len(cloud))
        known = cloud if len(rows) == len(cloud) else cloud.subset(rows)
        rows = rows[sample_of(known, 4 * DENSE_POINTS)[:DENSE_POINTS]]
        scene = Inference(model, cloud.points[rows])
        inputs = scene.inputs(scene.pose_in(known), model.config.input_points)
    else:
        rows = sample_of(cloud, DENSE_POINTS)
        inputs = batched([shape_inputs(model, cloud, cloud.points[rows], 1)[0][0]], device)
    rows = rows[: inputs[0].shape[1]]
    return ForwardPass(_levels(model, rows, inputs), _without_order(model, rows, inputs))


def _levels(model: Model, rows: np.ndarray, inputs: tuple[Tensor, Tensor]) -> list[LevelView]:
    encoder: Any = deepcopy(model.network.encoder)  # the hooks must not stay on a model that others share
    scans: list[list[ScanView]] = [[] for _ in encoder.levels]
    for level, own in zip(encoder.levels, scans, strict=True):
        for mixer in _mixers(level):
            mixer.register_forward_pre_hook(partial(_record, own))
    levels, config = [], model.config.encoder
    for stage, level, own in zip(encoder(*inputs)[1:], config.levels, scans, strict=True):
        kept = rows if stage.kept is None else rows[_first(stage.kept)]
        neighbours, by_feature, pooled = {}, False, True
        if stage.neighbours is not None:
            read, by_feature = rows[_first(stage.neighbours)], config.searches_features
            neighbours = {min(k, read.shape[1]): read[:, :k] for k in config.scales}
        elif stage.pooled:
            pooled = not level.edge_blocks
            read = rows[_first(stage.pooled.index)] if pooled else kept[_first(stage.edges.index)]
            neighbours = {read.shape[1]: read}
        levels.append(LevelView(kept, _first(stage.xyz), neighbours, by_feature, pooled, tuple(own)))
        rows = kept
    return levels


def _mixers(module: nn.Module) -> list[Mamba]:
    """Those of the group blocks. A vanilla block has one order."""
    return [each for each in module.modules() if isinstance(each, Mamba) and len(each.D) > 1]


def _record(scans: list[ScanView], mixer: Any, given: tuple[Tensor, Orders]) -> None:
    x, orders = given
    u, delta, A, B, C = mixer.scan_inputs(x, orders)
    sorting, u, steps, B, C = (each[:, 0].cpu().numpy() for each in (orders.forward, u, softplus(delta), B, C))
    scans.append(ScanView(sorting, u, steps, A.cpu().numpy(), B, C))


def _without_order(model: Model, rows: np.ndarray, inputs: tuple[Tensor, Tensor]) -> Callable[[int], Ablation]:
    @cache
    @torch.inference_mode()
    def names_without(order: int | None) -> np.ndarray:
        network, names = deepcopy(model.network), np.array(model.class_names)
        if order is not None:
            for mixer in _mixers(network):
                mixer.silence(order)
        logits = network(*inputs)[0].squeeze(0)[..., : len(names)]
        return np.broadcast_to(names[logits.argmax(-1).cpu().numpy()], rows.shape)

    return lambda order: Ablation(rows, names_without(None), names_without(order))


def _first(batch: Tensor) -> np.ndarray:
    return batch[0].cpu().numpy()
