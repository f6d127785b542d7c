"""How datasets are arranged on disk: which files a path holds, and which split each belongs to.

| Job | File |
| --- | --- |
| Choosing the readers for a path, and finding split folders and COCO files | discovery.py |
| One subfolder of images for each class | class_folders.py |
| One LabelMe or Pascal VOC file for each image | per_image.py |
| YOLO's images/ and labels/ | yolo.py |
"""
