# `pyinstaller build.spec` makes dist/MedPoints: the viewer and the command line, with whichever torch is installed.
import shutil
import sys
from importlib.metadata import distributions, packages_distributions, version
from pathlib import Path

import torch
from PyInstaller.utils.hooks import collect_data_files, copy_metadata

root, stage = Path(SPECPATH), Path(workpath) / "stage"

# The folders install under `medpoints`, a mapping that PyInstaller cannot follow, so they are laid out that way here.
shutil.rmtree(stage, ignore_errors=True)
for folder in ("app", "core", "resources", "training"):
    shutil.copytree(root / folder, stage / "medpoints" / folder, ignore=shutil.ignore_patterns("__pycache__"))
(stage / "medpoints" / "__init__.py").touch()

unused = ["accelerate", "hypothesis", "IPython", "mambapy", "pyarrow", "pymeshlab", "pytest", "tensorboard", "tkinter"]
analysis = Analysis(
    [root / "packaging" / "launch.py"],
    pathex=[stage],
    datas=[
        *((folder, f"medpoints/resources/{folder.name}") for folder in (stage / "medpoints/resources").glob("*/")),
        *copy_metadata("medpoints"),
        *collect_data_files("highdicom"),
    ],
    excludes=unused + ([] if torch.version.cuda else ["triton"]),
    # Triton compiles a kernel from its source text.
    module_collection_mode={"medpoints.core.kernels.gpu": "py"},
)
# Torch's own test programs and C++ headers.
for contents in (analysis.binaries, analysis.datas):
    contents[:] = [
        entry
        for entry in contents
        if not Path(entry[0]).as_posix().startswith(("torch/test/", "torch/include/", "torch/bin/test_"))
    ]

archive, icon = PYZ(analysis.pure), root / "resources" / "icons" / "medpoints.png"
programs = [
    EXE(archive, analysis.scripts, exclude_binaries=True, name=name, console=console, icon=str(icon))
    for name, console in (("medpoints", True), ("medpoints-viewer", False))
]
collected = COLLECT(*programs, analysis.binaries, analysis.datas, name="MedPoints")

bundle = Path(DISTPATH) / "MedPoints"
licences = bundle / "licences"
licences.mkdir()
shutil.copy(root / "LICENSE", licences / "MedPoints.txt")
for part in ("sample", "weights"):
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

if sys.platform == "linux":
    for file in (icon, root / "packaging" / "medpoints.desktop", root / "packaging" / "add-to-menu"):
        shutil.copy(file, bundle)
if sys.platform == "darwin":
    application = BUNDLE(
        collected,
        name="MedPoints.app",
        icon=str(icon),
        version=version("medpoints"),
        info_plist={"CFBundleExecutable": "medpoints-viewer", "LSBackgroundOnly": False},
    )
    shutil.copytree(licences, Path(DISTPATH) / "MedPoints.app" / "Contents" / "Resources" / "licences")
