# @package _global_
# Included by the built-in detectors: it sets their rotation keys from the dataset's `facts`.
model:
  rotation: ${oc.select:.from_facts.rotation.${oc.select:dataset.facts.angle,any},search} # none, known or search
  train_rotation: ${oc.select:.from_facts.rotation.${oc.select:dataset.facts.train_angle,same},${.rotation}}
  from_facts: # a fact's value to the setting's
    rotation: {upright: none, given: known, any: search}
