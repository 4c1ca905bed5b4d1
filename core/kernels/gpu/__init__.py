"""CUDA kernels. Their libraries are optional, so only `backends` imports these modules, and only when needed."""
