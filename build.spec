# `pyinstaller build.spec` makes dist/MedPoints: the viewer, with whichever torch is installed.
import pkgutil
import shutil
import subprocess
import sys
from importlib.metadata import distributions, packages_distributions, version
from pathlib import Path

import torch
import vtkmodules
from PyInstaller.utils.hooks import copy_metadata

root, stage = Path(SPECPATH), Path(workpath) / "stage"

# The folders install under `medpoints`, a mapping that PyInstaller cannot follow, so they are laid out that way here.
shutil.rmtree(stage, ignore_errors=True)
for folder in ("app", "core", "resources", "training"):
    shutil.copytree(root / folder, stage / "medpoints" / folder, ignore=shutil.ignore_patterns("__pycache__"))
shutil.copy(root / "__init__.py", stage / "medpoints")

# pyvista can import any of VTK by name, so PyInstaller would take it all. These are what the viewer and the readers use,
# with whatever they import. A module that is missing here fails the self-test.
VTK_ROOTS = """ChartsCore CommonColor FiltersGeometry FiltersPython IOImage IOLegacy IOXML ImagingMath
ImagingSources InteractionStyle InteractionWidgets ParallelCore PythonContext2D RenderingAnnotation RenderingContextOpenGL2
RenderingFreeType RenderingLabel RenderingMatplotlib RenderingOpenGL2 RenderingUI RenderingVolumeOpenGL2 ViewsContext2D""".split()
probe = "".join(f"import vtkmodules.vtk{name}\n" for name in VTK_ROOTS) + "import sys; print(*sys.modules)"
loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
vtk = {f"vtkmodules.{module.name}" for module in pkgutil.iter_modules(vtkmodules.__path__) if module.name[:3] == "vtk"}

# The table of formats and the public names import these by name, which PyInstaller cannot see.
by_name = [".".join(file.relative_to(stage).with_suffix("").parts) for file in stage.glob("medpoints/core/**/[!_]*.py")]
by_name = [name for name in by_name if ".kernels.gpu." not in name]

unused = """accelerate dask distributed highdicom hypothesis IPython mambapy PIL.AvifImagePlugin pyarrow pymeshlab pytest skimage.feature
skimage.filters.rank skimage.io skimage.morphology skimage.restoration sympy tensorboard tkinter torch._dynamo torch._inductor
torch.distributed.checkpoint torch.distributed.elastic torch.distributed.pipelining torch.distributed.tensor torch.onnx
torch.testing._internal.common_methods_invocations torch.testing._internal.distributed torch.testing._internal.opinfo
vtk vtkmodules.all""".split()
analysis = Analysis(
    [stage / "medpoints" / "app" / "viewer" / "__main__.py"],
    pathex=[stage],
    datas=[
        *((folder, f"medpoints/resources/{folder.name}") for folder in (stage / "medpoints/resources").glob("*/")),
        (root / "docs" / "viewer.md", "medpoints/docs"),
        *copy_metadata("medpoints"),
    ],
    runtime_hooks=[str(root / "packaging" / "compile_kernels.py")],
    hiddenimports=[*sorted(vtk.intersection(loaded)), *by_name, "gdcm"],
    excludes=[*unused, *vtk.difference(loaded), *([] if torch.version.cuda else ["triton"])],
    # Triton compiles a kernel from its source text.
    module_collection_mode={"medpoints.core.kernels.gpu": "py"},
)


def is_wanted(name):
    if name.startswith("torch/") and name.endswith(".py"):
        # Torch's hook adds its source beside its bytecode. Only its settings modules read their own.
        return "config" in name
    surplus = ("torch/bin/", "torch/include/", "torch/test/", "PyQt6/Qt6/translations/", "skimage/data/")
    surplus += tuple(f"matplotlib/mpl-data/{part}/" for part in ("fonts/afm", "fonts/pdfcorefonts", "sample_data"))
    return not name.startswith(surplus) or name.endswith(("torch_shm_manager", ".pyi"))


for contents in (analysis.binaries, analysis.datas):
    contents[:] = [entry for entry in contents if is_wanted(Path(entry[0]).as_posix())]

licences = stage / "licences"
licences.mkdir()
shutil.copy(root / "LICENSE", licences / "MedPoints.txt")
for part in ("sample", "shapes", "weights"):
    shutil.copy(root / "resources" / part / "LICENSE", licences / f"MedPoints-{part}.txt")
owners = packages_distributions()
names = {Path(entry[0]).parts[0].partition(".")[0] for entry in (*analysis.pure, *analysis.binaries)}
bundled = {owner for name in names for owner in owners.get(name, ())} - {"medpoints"}
for library in distributions():
    for file in (library.files or ()) if library.name in bundled else ():
        if file.name.upper().startswith(("LICEN", "COPYING", "NOTICE")) and file.suffix not in (".py", ".pyc"):
            target = licences / library.name / "-".join(file.parts[1:])
            target.parent.mkdir(exist_ok=True)
            shutil.copy(file.locate(), target)

icon = root / "resources" / "icons" / "medpoints.png"
program = EXE(
    PYZ(analysis.pure), analysis.scripts, exclude_binaries=True, name="medpoints-viewer", console=False, icon=str(icon)
)
collected = COLLECT(program, analysis.binaries, analysis.datas, name="MedPoints")

bundle = Path(DISTPATH) / "MedPoints"
shutil.copytree(licences, bundle / "licences")
if sys.platform == "linux":
    for file in (icon, root / "packaging" / "medpoints.desktop", root / "packaging" / "add-to-menu"):
        shutil.copy(file, bundle)
    # Symbols are a fifth of the size. Libraries that a wheel vendors in `*.libs` were patched in a way that strip breaks.
    for file in bundle.rglob("*.so*"):
        if not file.is_symlink() and not file.parent.name.endswith(".libs"):
            subprocess.run(["strip", "--strip-unneeded", file], capture_output=True)
if sys.platform == "darwin":
    # BUNDLE ends by signing the app, and a file that is added later breaks the seal.
    texts = [(str(file.relative_to(stage)), str(file), "DATA") for file in licences.rglob("*") if file.is_file()]
    BUNDLE(
        collected,
        texts,
        name="MedPoints.app",
        icon=str(icon),
        version=version("medpoints"),
    )
