"""A user's own images: class folders, CSV listings and annotations. See docs/annotations.md.

`Folder.load` works in three stages:

| Stage | Where |
| --- | --- |
| 1. Work out the layout of the given path, and find its splits and files | layouts/ |
| 2. Parse those files into samples | formats/, or listing.py and csv_rows.py for a CSV listing |
| 3. Check the samples as a whole | folder.py |

| Helper | File |
| --- | --- |
| The user's settings, and the `exclude` patterns | options.py |
| Finding the image that an annotation refers to | image_lookup.py |
| Folder names and path spellings that annotation tools use | paths.py |
| The reverse job: writing any dataset as images and listings | export.py |
"""
