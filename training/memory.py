"""Making a training step fit the memory there is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from ..core.errors import MedPointsError
from ..core.runtime import cuda_errors
from .tasks.base import Batch

T = TypeVar("T")


class Fitter:
    """Cuts batches into parts, which it halves for good each time that the device runs out of memory."""

    def __init__(self, clouds: int, report: Callable[[str], None]) -> None:
        self.clouds, self.report = clouds, report

    def parts(self, batch: Batch) -> list[Batch]:
        starts = range(0, size_of(batch), self.clouds)
        return [{name: tensor[start : start + self.clouds] for name, tensor in batch.items()} for start in starts]

    def run(self, batch: Batch, job: Callable[[list[Batch]], T]) -> T:
        while True:
            try:
                return job(self.parts(batch))
            except RuntimeError as error:
                if self.clouds == 1 or not cuda_errors.is_out_of_memory(error):
                    raise
            cuda_errors.release_memory()  # only now, since the error's traceback held the job's tensors
            self.clouds = -(-self.clouds // 2)
            self.report(f"Out of memory: taking each batch {self.clouds} at a time, and adding up the gradients")


def size_of(batch: Batch) -> int:
    return len(next(iter(batch.values())))


@contextmanager
def explaining_lack_of_memory() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not cuda_errors.is_out_of_memory(error):
            raise
        raise MedPointsError(
            f"There is too little memory to train this model ({cuda_errors.summary(error)}). End other programs "
            "that use the device, or choose --precision bf16, a smaller --preset or --device cpu. A run that has a "
            "checkpoint goes on from there."
        ) from error
