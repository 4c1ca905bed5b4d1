"""Which selective scan runs on a device."""

from dataclasses import dataclass
from typing import Any
from . import reference
from .cpu import scan


@dataclass
class B:
    scan: Any


def scan_backend(device, length):
    return B(scan.selective_scan if device.type == "cpu" else reference.selective_scan)
