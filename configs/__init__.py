"""The Hydra config groups, and the tables that are made of their experiments."""
