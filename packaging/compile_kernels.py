"""Runs in the bundle before the viewer does. A bundle has no Python to compile its kernels in, so it starts itself."""

import sys

if sys.argv[1:] == ["--compile-kernels"]:
    from medpoints.core.runtime.compiling import compile_kernels

    compile_kernels()
    sys.exit()
