"""The COIL datasets, and the public collections of images that coilbench downloads.

| Job | File |
| --- | --- |
| The two datasets, with their published splits | coil100.py, coil20.py |
| Each collection's URLs, digests and expected files | collections.py, photos.txt |
| Downloading and unpacking | download.py |
"""
