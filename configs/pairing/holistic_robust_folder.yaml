# @package _global_
dataset:
  facts:
    scales: null # a reference may be a close-up
