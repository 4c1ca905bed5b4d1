"""The training loop, for one process or for many under `accelerate launch`."""

from __future__ import annotations

import copy
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator, PartialState
from accelerate.utils import broadcast, send_to_device
from torch import nn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ..core.atomic import atomic_path
from ..core.errors import MedPointsError
from ..core.kernels.backends import can_replay
from ..core.kernels.cuda_graphs import Replayed
from ..core.networks.models import Model, load_model
from ..core.networks.optimiser import has_fast_bfloat16, optimisers
from .checkpoints import Position, design_in, restore_checkpoint, save_checkpoint
from .config import SETTINGS, RunConfig
from .data.prepared import Dataset
from .devices import require_agreement, training_device
from .memory import Fitter, explaining_lack_of_memory, size_of
from .tasks import TASKS, Task
from .tasks.base import Batch
from .transfer import take_weights

CHECKPOINT, BEST = "checkpoint.safetensors", "model.safetensors"
_OF_THIS_MACHINE = ("data", "start_from", "borrow_from", "device")
_WARM_UP_STEPS = 100
_STEPS_BETWEEN_CLOCKS = 16
_SECONDS_BETWEEN_REPORTS = 30
_SECONDS_BETWEEN_CHECKPOINTS = 120


class Run:
    """A run in a folder. If the folder holds a checkpoint, the run goes on from there."""

    @explaining_lack_of_memory()
    def __init__(self, config: RunConfig, folder: Path, report: Callable[[str], None] = print) -> None:
        self.config, self.folder = config, folder
        if resumes := (folder / CHECKPOINT).exists():
            config.require_resumable(folder)
        elif (folder / BEST).exists():
            raise MedPointsError(f"{folder} holds a model but no checkpoint to resume. Choose a new folder.")
        self.accelerator = _accelerator(folder, training_device(config.device, report))
        self.report = report if self.accelerator.is_main_process else lambda line: None
        self.fitter = Fitter(config.batch_size, self.report)
        self._agreed_seconds: float | None = None
        fast = has_fast_bfloat16(self.accelerator.device)
        self.bfloat16 = config.precision == "bf16" or (config.precision == "auto" and fast)
        torch.manual_seed(config.seed)

        data, fold = Dataset.read(Path(config.data)), config.fold or None
        data = data.by_structure() if config.by == "structure" else data
        start = None if resumes else _starting_model(config)
        if resumes:
            model_config = design_in(folder / CHECKPOINT, config)
        else:
            model_config = start.config if start and config.start_from else config.model_config()
        self.task = TASKS[config.task](model_config, data.split("train", fold), config.augment)
        model_config = self.task.config  # a task may have to do with less than the design asks, on this data
        self.judge = TASKS[config.task](model_config, data.split("val", fold), False)
        self.model = Model.untrained(model_config, self.task.class_names)
        if start:
            take_weights(self.model, start)
        self.model.network.to(self.accelerator.device)
        # What is validated and kept is a moving average of the weights, which is steadier than any one step's.
        self.average = replace(self.model, network=copy.deepcopy(self.model.network).eval())
        self.networks = nn.ModuleList([self.model.network, self.average.network])
        self.optimisers = optimisers(self.model.network, config.optimiser, config.learning_rate, config.weight_decay)
        self.position = (
            restore_checkpoint(folder / CHECKPOINT, self.networks, self.optimisers) if resumes else Position()
        )

        rng, size = np.random.default_rng(0), min(config.batch_size, config.validation_samples)
        self.validation = [self.judge.batch(size, rng) for _ in range(config.validation_samples // size)]
        self.weights = list(self.model.network.parameters())
        replays = model_config.compact and can_replay(self.accelerator.device)
        self._gradients = Replayed(self._gradients_of, self.accelerator.device) if replays else self._gradients_of

    @explaining_lack_of_memory()
    def train(self) -> Path:
        """Returns the file of the weights that scored best on `val`."""
        config, position, accelerator = self.config, self.position, self.accelerator
        if accelerator.is_main_process:
            self.folder.mkdir(parents=True, exist_ok=True)
            with atomic_path(self.folder / SETTINGS) as temporary:
                temporary.write_text(config.to_toml(), encoding="utf-8")
        self._checkpoint()
        processes = f"{accelerator.num_processes} process{'es' * (accelerator.num_processes > 1)}"
        self.report(f"Training from step {position.step} on {accelerator.device.type}, in {processes}")
        accelerator.init_trackers("curves")
        device, source = accelerator.device, _Batches(self.task, config, position.step)
        if device.type != "cpu":
            require_agreement(
                self.task, self.model.network, self.task.batch(1, np.random.default_rng(0)), self.bfloat16
            )
        # Only from pinned memory does a copy to the GPU not wait for the work that is queued there.
        pinned = device.type == "cuda"
        batches = iter(DataLoader(source, None, num_workers=config.workers, pin_memory=pinned))
        reported = saved = ticked = time.monotonic()
        losses = []
        while (done := self._share_done()) < 1:
            batch = {name: tensor.to(device, non_blocking=pinned) for name, tensor in next(batches).items()}
            losses.append(self._step(batch, done))
            now = time.monotonic()
            position.step, position.seconds = position.step + 1, position.seconds + now - ticked
            if now - reported > _SECONDS_BETWEEN_REPORTS:
                self._report_loss(losses, done)
                reported = now
            if position.step % config.validate_every == 0:
                self._validate()
                saved = now
            elif now - saved > _SECONDS_BETWEEN_CHECKPOINTS:
                self._checkpoint()
                saved = now
            ticked = time.monotonic()
        self._report_loss(losses, 1)
        if position.step % config.validate_every or not (self.folder / BEST).exists():
            self._validate()
        accelerator.wait_for_everyone()
        for tracker in accelerator.trackers:  # not `end_training`, which would also disband the processes
            tracker.finish()
        return self.folder / BEST

    def _share_done(self) -> float:
        step, seconds = self.position.step, self.position.seconds
        if self.accelerator.num_processes > 1 and self.config.minutes:
            # Clocks differ, and a process that stopped a step before the others would leave them waiting for ever.
            if self._agreed_seconds is None or step % _STEPS_BETWEEN_CLOCKS == 0:
                agreed: Any = broadcast(torch.tensor(seconds, device=self.accelerator.device))
                self._agreed_seconds = agreed.item()
            seconds = self._agreed_seconds or 0.0
        return self.config.share_done(step, seconds)

    def _step(self, batch: Batch, done: float) -> torch.Tensor:
        """It asks the device for no value, so the host can queue the next step while a GPU works on this one."""
        step, weights = self.position.step, self.weights
        # As the batches are, so that a resumed run draws what it would have drawn.
        torch.manual_seed(hash((self.config.seed, self.accelerator.process_index, step)))
        loss, gradient = self.fitter.run(self.task.derived(batch), self._accumulate)
        if self.accelerator.num_processes > 1:
            # DistributedDataParallel could not begin a step again after running out of memory in it.
            summed: Any = self.accelerator.reduce(gradient, "sum")
            gradient = summed / self.accelerator.num_processes
        # After clipping by a norm that is not finite, only zeros are left.
        gradient = (gradient / gradient.norm().clamp(min=1)).nan_to_num_(0, 0, 0)
        for weight, own in zip(weights, gradient.split([weight.numel() for weight in weights]), strict=True):
            weight.grad = own.view_as(weight)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = self.config.learning_rate * min((step + 1) / _WARM_UP_STEPS, 1 - done)
            optimiser.step()
        with torch.no_grad():
            averages, share = list(self.average.network.parameters()), max(10 / (step + 10), 0.004)
            torch._foreach_lerp_([*averages], [*weights], share)  # pyright: ignore[reportPrivateImportUsage]
        return loss

    def _accumulate(self, parts: list[Batch]) -> tuple[torch.Tensor, torch.Tensor]:
        """The loss of the whole batch, and its gradient as one vector."""
        total, self._fields = sum(map(size_of, parts)), list(parts[0])
        loss = gradient = torch.zeros(())
        for part in parts:
            own_loss, own_gradient = self._gradients(*part.values())
            share = size_of(part) / total
            loss, gradient = loss + share * own_loss, gradient + share * own_gradient
        return loss, gradient

    def _gradients_of(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        batch = dict(zip(self._fields, tensors, strict=True))
        return self.task.loss_and_gradient(self.model.network, batch, self.bfloat16)

    def _report_loss(self, losses: list[torch.Tensor], done: float) -> None:
        if losses:
            loss, step = torch.stack(losses).nanmean().item(), self.position.step
            self.report(f"{done:4.0%}  step {step}  {self.position.seconds / 60:.1f} min  loss {loss:.4f}")
            self.accelerator.log({"loss": loss}, step)
            losses.clear()

    def _validate(self) -> None:
        if not self.accelerator.is_main_process:
            return
        position, parts = self.position, [part for batch in self.validation for part in self.fitter.parts(batch)]
        batches: Any = (send_to_device(part, self.accelerator.device) for part in parts)
        score = self.judge.validate(self.average, map(self.judge.derived, batches))
        best = position.best_score is None or score >= position.best_score
        self.report(f"      step {position.step}  val {self.judge.score_name}: {score:.4f}{'  (best)' * best}")
        self.accelerator.log({"val": score}, position.step)
        if best:
            position.best_score = score
            settings = {key: value for key, value in asdict(self.config).items() if key not in _OF_THIS_MACHINE}
            self.average.about = {"settings": settings, "step": position.step, "val": score}
            self.average.save(self.folder / BEST)
        self._checkpoint()

    def _checkpoint(self) -> None:
        if self.accelerator.is_main_process:
            save_checkpoint(self.folder / CHECKPOINT, self.model.config, self.networks, self.optimisers, self.position)


class _Batches(IterableDataset):
    """Each batch is seeded by its step, so a resumed run sees what it would have seen, with any number of workers."""

    def __init__(self, task: Task, config: RunConfig, first_step: int) -> None:
        self.task, self.config, self.first_step, self.rank = task, config, first_step, PartialState().process_index

    def __iter__(self) -> Iterator[Batch]:
        worker = get_worker_info()
        offset, stride = (worker.id, worker.num_workers) if worker else (0, 1)
        for step in count(self.first_step + offset, stride):
            yield self.task.batch(self.config.batch_size, np.random.default_rng([self.config.seed, self.rank, step]))


def _accelerator(folder: Path, device: torch.device) -> Accelerator:
    return Accelerator(
        cpu=device.type == "cpu",
        mixed_precision="no",  # accelerate allows one choice a process, and bfloat16 needs no more than autocast
        log_with="tensorboard" if find_spec("tensorboard") else None,
        project_dir=folder,
    )


def _starting_model(config: RunConfig) -> Model | None:
    if not (source := config.start_from or config.borrow_from):
        return None
    if config.start_from and config.encoder:
        raise MedPointsError("Fine-tuning keeps the model's encoder: drop the [encoder] settings, or start_from.")
    return load_model(config.task, None if source == "shipped" else source, torch.device("cpu"))
