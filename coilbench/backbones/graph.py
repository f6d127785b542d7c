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
    """Adds a checkpoint's layers to a graph. Nodes and constants are named by running numbers.

    A method takes the name of its input value `x`, and returns the name of its output. A `module`
    is a name in the checkpoint, without the ending ".weight" or ".bias".
    """

    def __init__(
        self, weights: Mapping[str, Array], config: Mapping[str, Any], quantised: bool
    ) -> None:
        self.weights, self.config, self.quantised = weights, config, quantised
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, kind: str, *inputs: str | Array, domain: str = "", **attributes: Any) -> str:
        """Add an operator on named values or constant arrays, and return its output's name."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], domain=domain, **attributes))
        return output

    def attention(self, x: str, block: str) -> str:
        """Add the first residual branch of a transformer block."""
        x = self.layer_norm(x, f"{block}.norm1")
        names = "query", "key", "value"
        parts = [self.linear(x, f"{block}.attention.attention.{name}") for name in names]
        heads = self.config["num_attention_heads"]
        x = self.node("MultiHeadAttention", *parts, domain=_CONTRIB_OPS, num_heads=heads)
        return self.linear(x, f"{block}.attention.output.dense", f"{block}.layer_scale1")

    def mlp(self, x: str, block: str) -> str:
        """Add the second residual branch of a transformer block."""
        x = self.linear(self.layer_norm(x, f"{block}.norm2"), f"{block}.mlp.fc1")
        x = self.node("Gelu", x, domain=_CONTRIB_OPS)
        return self.linear(x, f"{block}.mlp.fc2", f"{block}.layer_scale2")

    def layer_norm(self, x: str, module: str) -> str:
        weight, bias = self.weights[f"{module}.weight"], self.weights[f"{module}.bias"]
        epsilon = self.config["layer_norm_eps"]
        return self.node("LayerNormalization", x, weight, bias, epsilon=epsilon)

    def linear(self, x: str, module: str, layer_scale: str | None = None) -> str:
        """Add x · weightᵀ + bias. Quantised weights have one scale for each output channel.

        layer_scale : the LayerScale that follows the module, which is folded into it
        """
        weight, bias = self.weights[f"{module}.weight"], self.weights[f"{module}.bias"]
        if layer_scale:
            gains = self.weights[f"{layer_scale}.lambda1"]
            weight, bias = weight * gains[:, None], bias * gains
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
    graph, x, outputs = _GraphBuilder(weights, config, quantised), "tokens", {}
    for layer in range(max(layers)):
        block = f"encoder.layer.{layer}"
        x = graph.node("Add", x, graph.attention(x, block))
        x = graph.node("Add", x, graph.mlp(x, block))
        if layer + 1 in layers:
            outputs[layer + 1] = graph.layer_norm(x, "layernorm")
    shape = ["n", "tokens", config["hidden_size"]]
    graph_input, *graph_outputs = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name in ("tokens", *(outputs[layer] for layer in layers))
    )
    whole = helper.make_graph(graph.nodes, "dinov2", [graph_input], graph_outputs, graph.constants)
    sets = [helper.make_opsetid(*item) for item in _OPERATOR_SETS.items()]
    return helper.make_model(whole, opset_imports=sets, ir_version=_IR_VERSION).SerializeToString()
