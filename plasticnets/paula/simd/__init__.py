"""SIMD lanes and threads for the CPU kernels."""
