# @package _global_
dataset:
  scenes: colour
