# @package _global_
defaults:
  - _scene
  - override /features: pixels
  - override /dataset: demo

model:
  _target_: coilbench.models.dino.model.HolisticDino
  source: facebook/dinov2-small # or a folder with its config.json and model.safetensors
  references: auto # for references with no mask or box: auto, whole (fills the frame) or photo
  backgrounds: null # a folder of photos that show nothing known
  scenes: null # synthetic training scenes; null is 220, plus 7 for each class, up to 800
  join: [tokens, colour, keypoints] # the cues to use; tokens is required
  tokens: 1728 # in the finest pyramid level; raise it for small objects in large photos
  patience: 10 # the search ends after this many proposals in a row are background
