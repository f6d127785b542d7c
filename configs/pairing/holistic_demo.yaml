# @package _global_
dataset:
  scenes: plain
