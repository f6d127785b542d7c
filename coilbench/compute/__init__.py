"""Tools for running code fast.

| Job                                                             | File          |
| --------------------------------------------------------------- | ------------- |
| Compiling inner loops with Numba; a vectorisable exp and log    | `compiled.py` |
| Thread pools, progress bars, and limits on libraries' threads   | `parallel.py` |
"""
