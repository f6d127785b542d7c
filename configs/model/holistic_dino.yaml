# @package _global_
defaults:
  - _scene
  - override /features: pixels
  - override /dataset: demo

model:
  _target_: coilbench.models.dino.model.HolisticDino
  source: facebook/dinov2-small # or a folder with its config.json and model.safetensors
  references: auto # those with no mask or box: whole (each fills its frame), or photo
  backgrounds: null # a folder of photos that show nothing known
  scenes: null # composed for training; 220, and 7 more for each class
  join: [tokens, colour, keypoints]
  tokens: 1728 # of the finest level; raise it for small objects in large photos
  patience: 10 # the search ends after so many empty boxes in a row
