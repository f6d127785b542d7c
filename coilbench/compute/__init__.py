"""Running code quickly: thread pools, and inner loops that Numba compiles."""
