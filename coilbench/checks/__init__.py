"""Validating what users give, and reporting their mistakes.

| Job                                                              | File          |
| ---------------------------------------------------------------- | ------------- |
| `UserError`, and helpers that word its messages                  | `errors.py`   |
| Checking a component's settings against its type annotations     | `settings.py` |
"""
