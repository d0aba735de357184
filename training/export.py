"""Writes a network for onnxruntime, with eight-bit weights: those run more than twice as fast."""

import logging
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_static

from training.network import UNet


def export(network: UNet, images: Iterator[np.ndarray], path: Path) -> None:
    """`images` show the range of values that each layer must hold."""
    sides, exact = {2: "z", 3: "y", 4: "x"}, path.with_suffix(".float.onnx")
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            network,
            (torch.zeros(1, 1, 16, 16, 16),),
            exact,
            input_names=["image"],
            output_names=["logits", "kind"],
            dynamic_axes={"image": sides, "logits": sides},
            opset_version=17,
            dynamo=False,  # the newer exporter writes the paths of the source into the file
        )
    nodes = onnx.load(exact).graph.node
    inner = nodes[[node.op_type for node in nodes].index("Conv") + 1 :]  # the grey values need every bit
    feeds = ({"image": image[None, None].astype(np.float32)} for image in images)
    logging.disable(logging.WARNING)
    quantize_static(
        exact,
        path,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        op_types_to_quantize=["Conv", "Add", "Relu"],
        nodes_to_quantize=[node.name for node in inner if node.op_type in ("Conv", "Add", "Relu")],
        per_channel=True,
        reduce_range=True,  # or sums overflow on processors without VNNI
        activation_type=QuantType.QUInt8,
        weight_type=QuantType.QInt8,
    )
