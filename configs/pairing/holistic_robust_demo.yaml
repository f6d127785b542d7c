# @package _global_
dataset:
  scenes: clutter
