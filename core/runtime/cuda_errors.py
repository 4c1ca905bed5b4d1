"""What can be wrong with an NVIDIA card, and how to mend it."""

import re
import shutil
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError

import torch

_NVIDIA_VENDOR = "0x10de"
_DISPLAY_CLASS = "0x03"
_OLDEST_CAPABILITY = 50  # that torch's CUDA 12.6 build has kernels for. Its later builds begin at 75.
_REINSTALL = "run `pip uninstall torch` in MedPoints' environment, then the {} command from pytorch.org/get-started."


def absence() -> str | None:
    """Why torch sees none of the machine's cards, or None if it sees one or there is none."""
    if torch.cuda.is_available() or not _has_nvidia_card():
        return None
    if torch.version.cuda is None:
        return _unused("this PyTorch is built for the CPU only", _REINSTALL.format("CUDA"))
    return _unused(
        f"PyTorch finds no driver for CUDA {torch.version.cuda}",
        "install NVIDIA's current driver, and check that `nvidia-smi` lists the card.",
    )


def probe(card: torch.device) -> str | None:
    """Why a card that torch lists cannot compute, or None. It is asked each time, since a busy card may come free."""
    try:
        _compute_on(card)
    except Exception as error:
        if not is_device_error(error):
            raise
        if mismatch := _build_mismatch(card):
            return mismatch
        if is_out_of_memory(error) or "busy" in str(error):
            return _unused("it is busy or its memory is full", "end the programs that `nvidia-smi` lists.")
        return _unused(f"it failed ({summary(error)})", "start MedPoints again, or install NVIDIA's current driver.")
    return None


def is_device_error(error: BaseException) -> bool:
    """Torch gives most of them no class of their own. A fault of ours that passes for one shows again on the CPU."""
    kinds = RuntimeError, CalledProcessError, torch.cuda.DeferredCudaCallError  # the second, from Triton's compilers
    return isinstance(error, kinds) or type(error).__module__.partition(".")[0] == "triton"


def is_out_of_memory(error: BaseException) -> bool:
    """Apple's back end, cuBLAS and the CPU's allocator each have only their own words for it."""
    words = re.search("out of memory|ALLOC_FAILED|can't allocate memory", str(error))
    return isinstance(error, torch.OutOfMemoryError) or (isinstance(error, RuntimeError) and words is not None)


def release_memory() -> None:
    with suppress(RuntimeError):  # after some errors, a card refuses every call until the process ends
        torch.cuda.empty_cache()


def summary(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__


def _compute_on(card: torch.device) -> None:
    """One of torch's own kernels and one of cuBLAS', and the wait in which their errors show."""
    ones = torch.ones(8, 8, device=card)
    (ones @ ones).sum().item()


def _build_mismatch(card: torch.device) -> str | None:
    try:
        major, minor = torch.cuda.get_device_capability(card)
        built = [int(number) for number in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))]
    except (RuntimeError, torch.cuda.DeferredCudaCallError):
        return None
    capability = 10 * major + minor
    if not built or any(10 * major <= number <= capability for number in built):
        return None
    cause = f"this PyTorch has no kernels for its compute capability, {major}.{minor}"
    if capability < _OLDEST_CAPABILITY:
        return f"Your NVIDIA card is unused, because {cause}. No build of PyTorch that MedPoints can use has any."
    return _unused(cause, _REINSTALL.format("CUDA 12.6" if capability < min(built) else "newest CUDA"))


def _unused(cause: str, remedy: str) -> str:
    return f"Your NVIDIA card is unused, because {cause}. To mend that, {remedy}"


def _has_nvidia_card() -> bool:
    # Linux lists a card on the bus even when it has no driver, and so no nvidia-smi.
    return shutil.which("nvidia-smi") is not None or any(
        (card / "vendor").read_text().strip() == _NVIDIA_VENDOR
        and (card / "class").read_text().startswith(_DISPLAY_CLASS)
        for card in Path("/sys/bus/pci/devices").glob("*")
    )
