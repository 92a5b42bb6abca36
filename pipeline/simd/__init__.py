"""JIT options and cache, the vector type, and random numbers."""
