# @package _global_
model:
  rotation: ${oc.select:dataset.suggests.rotation,search} # none, known or search
  train_rotation: ${oc.select:dataset.suggests.train_rotation,${model.rotation}}
