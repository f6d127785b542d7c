"""Reading and writing files: images, videos, YAML, and writes that appear whole or not at all."""
