"""Fused numba kernels. They read float32 or bfloat16 and compute in float32."""
