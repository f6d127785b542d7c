"""A run on disk: its format, its migrations, the feature cache and provenance."""
