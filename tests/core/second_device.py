"""A stand-in for a GPU: tensors that say they are on the meta device, and keep their values on the CPU."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from medpoints.core.kernels.backends import Backend

DEVICE = torch.device("meta")
aten = torch.ops.aten


class Elsewhere(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        with torch.inference_mode(values.is_inference()):
            tensor = cls._make_wrapper_subclass(cls, values.shape, values.stride(), dtype=values.dtype, device=DEVICE)
        tensor.held = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), options=None):
        return SecondDevice().__torch_dispatch__(operation, types, arguments, options)


class SecondDevice(TorchDispatchMode):
    """Refuses what mixes the devices, as CUDA does. It counts its operations, and the trips back to the host."""

    def __init__(self):
        super().__init__()
        self.trips = self.operations = 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = dict(options or {})
        tensors = [leaf for leaf in tree_leaves((arguments, options)) if isinstance(leaf, torch.Tensor)]
        here = any(isinstance(tensor, Elsewhere) for tensor in tensors)
        target = options.get("device") or (DEVICE if here else None)
        if not (here or target == DEVICE):
            return operation(*arguments, **options)
        with self:
            if (parts := operation.decompose(*arguments, **options)) is not NotImplemented:
                return parts
        if here and operation is not aten.copy_.default:
            assert all(isinstance(tensor, Elsewhere) or not tensor.ndim for tensor in tensors), f"{operation} mixes"
        if "device" in options:
            options["device"] = torch.device("cpu")
        held, options = tree_map_only(Elsewhere, lambda tensor: tensor.held, (arguments, options))
        result = operation(*held, **options)
        self.operations += not operation.is_view
        if target != DEVICE or operation in (aten._local_scalar_dense.default, aten.nonzero.default):
            self.trips += 1
        if arguments and held[0] is result and operation._schema.is_mutable:
            return arguments[0]
        return tree_map_only(torch.Tensor, Elsewhere, result) if target == DEVICE else result


def as_a_gpu_kernel(function):
    """What takes the place of a chooser of back ends, to run `function` on the values that the device holds."""

    def run(*arguments):
        with _disable_current_modes():
            return Elsewhere(function(*tree_map_only(Elsewhere, lambda tensor: tensor.held, arguments)))

    return lambda *arguments: Backend("triton", run)
