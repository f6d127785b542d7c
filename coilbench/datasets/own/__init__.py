"""A user's own images: class folders, listings and annotations."""
