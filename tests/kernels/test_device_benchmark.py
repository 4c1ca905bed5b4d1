import subprocess
import sys
from pathlib import Path

ON_A_BARE_MACHINE = """
import sys
absent = "PyQt6 vtk vtkmodules pyvista nibabel trimesh plyfile skimage typer platformdirs manifold3d"
sys.modules.update(dict.fromkeys(absent.split()))
import timing
timing.SCAN_SHAPES, timing.seconds = {"small": ((2, 2, 20, 16), 4)}, lambda job, repeats: 0
import devices
from medpoints.core.kernels.cpu import scan
right = devices.main("cpu")
scan.selective_scan = lambda u, *rest: 2 * devices.reference.selective_scan(u, *rest)
print(right, [devices.passes(*check) for check in devices.scan_checks(devices.CPU)])
"""


def test_it_checks_every_task_with_no_qt_vtk_or_file_library_and_notices_a_wrong_scan():
    folder = Path(__file__).parents[2] / "benchmarks"
    result = subprocess.run([sys.executable, "-c", ON_A_BARE_MACHINE], cwd=folder, capture_output=True, text=True)
    assert result.stdout.endswith("0 [False, False, True, True]\n"), result.stdout + result.stderr[-3000:]
    assert all(f"right  {name}" in result.stdout for name in ("segment", "classify", "complete", "numba scan"))
