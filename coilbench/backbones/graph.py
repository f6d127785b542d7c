"""DINOv2's transformer blocks as an ONNX graph, built directly from a checkpoint's weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from coilbench.picture import Array

_CONTRIB_OPS = "com.microsoft"  # the domain of ONNX Runtime's fused operators
_OPERATOR_SETS = {"": 17, _CONTRIB_OPS: 1}
_IR_VERSION = 8
_MAX_QUANTISED = 63  # seven bits: AVX2 adds two products in 16 bits, which eight could overflow


class _GraphBuilder:
    """Collects nodes and constants, and names them by running numbers."""

    def __init__(self, quantised: bool) -> None:
        self.quantised = quantised
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, kind: str, *inputs: str | Array, domain: str = "", **attributes: Any) -> str:
        """Add an operator on named values or constant arrays, and return its output's name."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def linear(self, x: str, weight: Array, bias: Array) -> str:
        """Add x · weightᵀ + bias. Quantised weights have one scale for each output channel."""
        if not self.quantised:
            return self.node("Add", self.node("MatMul", x, weight.T), bias)
        scales = np.maximum(np.abs(weight).max(axis=1), 1e-12) / np.float32(_MAX_QUANTISED)
        integers = np.rint(weight.T / scales).astype(np.int8)
        return self.node(
            "DynamicQuantizeMatMul", x, integers, scales, "", bias, domain=_CONTRIB_OPS
        )

    def _constant(self, array: Array) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name


def build_graph(
    weights: Mapping[str, Array], config: Mapping[str, Any], layers: Sequence[int], quantised: bool
) -> bytes:
    """Return a serialised ONNX model from embedded tokens (n, tokens, width) to each of `layers`.

    weights, config : from a `Checkpoint`
    layers : counted from 1. Each output passes through the network's final normalisation.
    quantised : whether to use 8-bit matrix products
    """
    graph, x, outputs = _GraphBuilder(quantised), "tokens", {}
    for layer in range(max(layers)):
        prefix = f"encoder.layer.{layer}."
        block = {k.removeprefix(prefix): v for k, v in weights.items() if k.startswith(prefix)}
        x = graph.node("Add", x, _attention(graph, x, block, config))
        x = graph.node("Add", x, _mlp(graph, x, block, config))
        if layer + 1 in layers:
            outputs[layer + 1] = _layer_norm(
                graph, x, _weight_and_bias(weights, "layernorm"), config
            )
    shape = ["n", "tokens", config["hidden_size"]]
    graph_input, *graph_outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name in ("tokens", *(outputs[layer] for layer in layers))
    )
    whole = helper.make_graph(graph.nodes, "dinov2", [graph_input], graph_outputs, graph.constants)
    sets = [helper.make_opsetid(*item) for item in _OPERATOR_SETS.items()]
    return helper.make_model(whole, opset_imports=sets, ir_version=_IR_VERSION).SerializeToString()


def _attention(
    graph: _GraphBuilder, x: str, block: Mapping[str, Array], config: Mapping[str, Any]
) -> str:
    x = _layer_norm(graph, x, _weight_and_bias(block, "norm1"), config)
    parts = [
        graph.linear(x, *_weight_and_bias(block, f"attention.attention.{name}"))
        for name in ("query", "key", "value")
    ]
    heads = config["num_attention_heads"]
    x = graph.node("MultiHeadAttention", *parts, domain=_CONTRIB_OPS, num_heads=heads)
    return graph.linear(x, *_with_layer_scale(block, "attention.output.dense", "layer_scale1"))


def _mlp(
    graph: _GraphBuilder, x: str, block: Mapping[str, Array], config: Mapping[str, Any]
) -> str:
    x = graph.linear(
        _layer_norm(graph, x, _weight_and_bias(block, "norm2"), config),
        *_weight_and_bias(block, "mlp.fc1"),
    )
    x = graph.node("Gelu", x, domain=_CONTRIB_OPS)
    return graph.linear(x, *_with_layer_scale(block, "mlp.fc2", "layer_scale2"))


def _layer_norm(
    graph: _GraphBuilder, x: str, pair: Sequence[Array], config: Mapping[str, Any]
) -> str:
    return graph.node("LayerNormalization", x, *pair, epsilon=config["layer_norm_eps"])


def _weight_and_bias(weights: Mapping[str, Array], name: str) -> tuple[Array, Array]:
    return weights[f"{name}.weight"], weights[f"{name}.bias"]


def _with_layer_scale(block: Mapping[str, Array], name: str, scale: str) -> tuple[Array, Array]:
    """The weight and bias of a linear layer, with the LayerScale that follows it folded in."""
    (weight, bias), gains = _weight_and_bias(block, name), block[f"{scale}.lambda1"]
    return weight * gains[:, None], bias * gains
