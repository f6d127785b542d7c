# @package _global_
dataset:
  facts:
    scales: null # search at any size, as a training photo may be a close-up
