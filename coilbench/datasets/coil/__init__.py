"""The COIL collections, and getting them."""
