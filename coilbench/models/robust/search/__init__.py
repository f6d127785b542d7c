"""The search for hypotheses in an image.

tiles.py    splitting the image into tiles, each for a range of object sizes
query.py    what is searched for in the image (`SceneQuery`) and in one tile (`TileQuery`)
cascade.py  `Cascade`: proposals, then alignment at rising resolutions, on one tile
nms.py      non-maximum suppression between the cascade's steps
"""
