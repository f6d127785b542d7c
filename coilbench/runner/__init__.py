"""The runner: it joins datasets, features and models, times them, caches and records."""
