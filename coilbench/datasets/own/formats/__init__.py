"""Parsers of annotation formats, one file for each. layouts/ decides which files they are given.

| Job | File |
| --- | --- |
| COCO JSON | coco.py |
| LabelMe and X-AnyLabeling JSON | labelme.py |
| Pascal VOC XML, and its lists of splits | voc.py |
| YOLO label files, class lists and data.yaml | yolo.py |
| Reading a file, reporting a bad entry, and building a valid `Annotation` | common.py |
| Masks that are stored as pixels | masks.py |

Code inside `with parsing(where)` reports a bad entry by raising a `ValueError` with a clause, such
as "its box has no area". `parsing` adds the file and the entry, and raises a `UserError`.
"""
