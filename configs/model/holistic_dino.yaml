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
  negatives: null # a folder of up to 200 photos, each of one object that must never be reported
  join: [tokens, colour, keypoints] # the cues to use; tokens is required
  tokens: 1728 # in the finest pyramid level; raise it for small objects in large photos
  patience: 10 # the search ends after this many proposals in a row are background
