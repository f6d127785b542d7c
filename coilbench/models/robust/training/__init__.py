"""Making each class's references.

class_images.py    sorts a class's images into views, each of which gives a reference, and scenes

The other files learn references from the scenes, in which the object's position is unknown:

learner.py         `ReferenceLearner`: the rounds that choose seeds and collect references
seed.py            one guess at the object, refined by aligning it to other scenes
consensus.py       co-segmentation: the object is where the aligned scenes agree
training_scene.py  one scene, with the best match found in it so far
"""
