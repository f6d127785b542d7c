"""The training of the weights that `holistic_dino` ships. scripts/train_head.py runs the steps.

Synthetic images:

    textures.py, shapes.py, rendering.py   generated 3D objects
    objects.py                             those and COIL-100, in families of look-alikes
    scenes.py, camera.py                   scenes and references that are composed of them

What is learnt from them, in this order:

    whitening.py                           the projection of the early tokens
    metric_samples.py, metric_learning.py  the projection of the identity tokens
    proposal_samples.py                    the inputs and targets of the proposal head
    verification_samples.py                those of the verification head

data.py passes the images through the backbone, networks.py has the heads' layers and losses,
optimisation.py trains and exports them, and workspace.py keeps each finished step. Only
networks.py, metric_learning.py and optimisation.py need PyTorch.
"""
