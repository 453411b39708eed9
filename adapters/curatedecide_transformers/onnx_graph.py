"""A BERT-like encoder's layers as an ONNX graph, made from its weights. Few models ship one, and exporting needs torch.

The `com.microsoft` operators are ONNX Runtime's own. The graph takes texts of one length, so it has no masks.
"""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from curatedecide_transformers.bert_weights import Affine, Array, BertWeights, Layer
from curatedecide_transformers.recipe import Pooling

RUNTIME = "com.microsoft"
OPSET, IR_VERSION = 21, 10
LARGEST_CODE, ZERO_CODE = 127, 128
# A symmetric rotation of 32 channels. It spreads BERT's few huge activations, which would use up 8 bits' range.
_ROTATION = np.array([[(-1) ** (row & column).bit_count() for column in range(32)] for row in range(32)], np.float32)
_ROTATION /= np.sqrt(len(_ROTATION))


def quantised(weight: Array) -> tuple[Any, Array]:
    """8-bit codes, and a scale for each row.

    Without VNNI, x86 adds two neighbouring products in 16 bits. So their weights' sum must fit in 8 bits too.
    """
    pairs = weight[:, ::2] + weight[:, 1::2]
    scales = np.maximum(abs(weight).max(1), abs(pairs).max(1)).clip(1e-30) / LARGEST_CODE
    return np.rint(weight / scales[:, None]).astype(np.int8), scales


class _Graph:
    """Each method adds nodes, and returns the name of their result."""

    def __init__(self, weights: BertWeights) -> None:
        self.weights = weights
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *inputs: object, domain: str = "", outputs: int = 1, **attributes: Any) -> Any:
        """An input is a result's name, or a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in inputs]
        results = [f"result {len(self.nodes)}.{number}" for number in range(outputs)]
        self.nodes.append(helper.make_node(operator, names, results, domain=domain, **attributes))
        return results if outputs > 1 else results[0]

    def _constant(self, value: object) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"constant {len(self.constants)}"))
        return self.constants[-1].name

    def product(self, states: str, weight: Array) -> Any:
        return self.add("MatMul", states, weight.T)

    def norm(self, states: str, norm: Affine) -> Any:
        return self.add("LayerNormalization", states, *norm, epsilon=self.weights.epsilon)

    def _added_to(self, residual: str, states: str, linear: Affine, norm: Affine) -> Any:
        # ONNX Runtime's fused SkipLayerNormalization takes three times as long as these parts.
        change = self.add("Add", self.product(states, linear.weight), linear.bias)
        return self.norm(self.add("Add", residual, change), norm)

    def layer(self, states: str, layer: Layer) -> Any:
        together = self.product(states, layer.query_key_value.weight)
        attended = self.add(
            "MultiHeadAttention",
            *self.add("Split", together, outputs=3, num_outputs=3, axis=-1),
            layer.query_key_value.bias,
            *(["", "position_bias"] if self.weights.has_position_bias else []),
            domain=RUNTIME,
            num_heads=self.weights.heads,
        )
        states = self._added_to(states, attended, layer.attention_out, layer.attention_norm)
        wide = self.product(states, layer.up.weight)
        return self._added_to(states, self.add("BiasGelu", wide, layer.up.bias, domain=RUNTIME), layer.down, layer.norm)


class _Int8Graph(_Graph):
    """Each token has a scale of its own, so a text's vector does not depend on what is batched with it."""

    def product(self, states: str, weight: Array) -> Any:
        width = weight.shape[1]
        if not width % len(_ROTATION):
            weight = (weight.reshape(-1, len(_ROTATION)) @ _ROTATION).reshape(weight.shape)
            blocks = self.add("Reshape", states, [0, -1, len(_ROTATION)])
            states = self.add("Reshape", self.add("MatMul", blocks, _ROTATION), [0, -1, width])
        codes, scales = quantised(weight)
        largest = self.add("ReduceMax", self.add("Abs", states), [-1])
        step, zero = np.float32(1 / LARGEST_CODE), np.uint8(ZERO_CODE)
        inputs = self.add("QuantizeLinear", self.add("Div", states, largest), step, zero)
        unscaled = self.add("MatMulIntegerToFloat", inputs, codes.T, step, scales, zero, domain=RUNTIME)
        return self.add("Mul", unscaled, largest)


def encoder_graph(weights: BertWeights, pooling: Pooling, *, int8: bool) -> bytes:
    """From `weights.inputs` to a vector for each text."""
    graph = (_Int8Graph if int8 else _Graph)(weights)
    states = graph.norm(graph.add("Add", graph.add("Gather", "words", "tokens"), "positions"), weights.first_norm)
    for layer in weights.layers():
        states = graph.layer(states, layer)
    if pooling == "mean":
        pooled = graph.add("ReduceMean", states, [1], keepdims=0)
    else:
        pooled = graph.add("Gather", states, 0 if pooling == "cls" else -1, axis=1)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(example.dtype), None)
        for name, example in weights.inputs([[0]]).items()
    ]
    output = helper.make_tensor_value_info(pooled, TensorProto.FLOAT, None)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "encoder", inputs, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME, 1)],
        ir_version=IR_VERSION,
    )
    serialised: bytes = model.SerializeToString()
    return serialised
