"""DINOv2's layers as an ONNX graph, built from the arrays of its safetensors file."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from coilbench.picture import Array

_FUSED = "com.microsoft"
_OPERATOR_SETS = {"": 17, _FUSED: 1}
_IR_VERSION = 8
_LARGEST_STEP = 63  # seven bits: AVX2 adds two products in 16 bits, which eight could overflow


class _Graph:
    """Nodes and constants, under running numbers."""

    def __init__(self, quantised: bool) -> None:
        self.quantised = quantised
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, kind: str, *inputs: str | Array, domain: str = "", **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def linear(self, x: str, weight: Array, bias: Array) -> str:
        """x · weightᵀ + bias"""
        if not self.quantised:
            return self.node("Add", self.node("MatMul", x, weight.T), bias)
        scales = np.maximum(np.abs(weight).max(axis=1), 1e-12) / np.float32(_LARGEST_STEP)
        steps = np.rint(weight.T / scales).astype(np.int8)
        return self.node("DynamicQuantizeMatMul", x, steps, scales, "", bias, domain=_FUSED)

    def _constant(self, array: Array) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name


def build_graph(
    arrays: Mapping[str, Array], config: Mapping[str, Any], layers: Sequence[int], quantised: bool
) -> bytes:
    """A model from embedded tokens (n, tokens, width) to the output of each of `layers`.

    layers : counted from 1. Each output passes through the network's final normalisation.
    quantised : whether the layers multiply in 8 bits
    """
    graph, x, outputs = _Graph(quantised), "tokens", {}
    for layer in range(max(layers)):
        prefix = f"encoder.layer.{layer}."
        own = {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
        x = graph.node("Add", x, _attention(graph, x, own, config))
        x = graph.node("Add", x, _perceptron(graph, x, own, config))
        if layer + 1 in layers:
            outputs[layer + 1] = _normalised(graph, x, _pair(arrays, "layernorm"), config)
    shape = ["n", "tokens", config["hidden_size"]]
    given, *taken = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name in ("tokens", *(outputs[layer] for layer in layers))
    )
    whole = helper.make_graph(graph.nodes, "dinov2", [given], taken, graph.constants)
    sets = [helper.make_opsetid(*item) for item in _OPERATOR_SETS.items()]
    return helper.make_model(whole, opset_imports=sets, ir_version=_IR_VERSION).SerializeToString()


def _attention(graph: _Graph, x: str, own: Mapping[str, Array], config: Mapping[str, Any]) -> str:
    x = _normalised(graph, x, _pair(own, "norm1"), config)
    parts = [
        graph.linear(x, *_pair(own, f"attention.attention.{name}"))
        for name in ("query", "key", "value")
    ]
    heads = config["num_attention_heads"]
    x = graph.node("MultiHeadAttention", *parts, domain=_FUSED, num_heads=heads)
    return graph.linear(x, *_scaled(own, "attention.output.dense", "layer_scale1"))


def _perceptron(graph: _Graph, x: str, own: Mapping[str, Array], config: Mapping[str, Any]) -> str:
    x = graph.linear(_normalised(graph, x, _pair(own, "norm2"), config), *_pair(own, "mlp.fc1"))
    x = graph.node("Gelu", x, domain=_FUSED)
    return graph.linear(x, *_scaled(own, "mlp.fc2", "layer_scale2"))


def _normalised(graph: _Graph, x: str, pair: Sequence[Array], config: Mapping[str, Any]) -> str:
    return graph.node("LayerNormalization", x, *pair, epsilon=config["layer_norm_eps"])


def _pair(arrays: Mapping[str, Array], name: str) -> tuple[Array, Array]:
    return arrays[f"{name}.weight"], arrays[f"{name}.bias"]


def _scaled(own: Mapping[str, Array], name: str, scale: str) -> tuple[Array, Array]:
    """A linear map with the gains that follow it folded in."""
    (weight, bias), gains = _pair(own, name), own[f"{scale}.lambda1"]
    return weight * gains[:, None], bias * gains
