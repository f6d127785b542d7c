# @package _global_
model:
  rotation: ${oc.select:.from_facts.rotation.${oc.select:dataset.facts.angle,any},search} # none, known or search
  train_rotation: ${oc.select:.from_facts.rotation.${oc.select:dataset.facts.train_angle,same},${.rotation}}
  from_facts:
    rotation: {upright: none, given: known, any: search}
