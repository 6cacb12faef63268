"""The models that are timed, the inputs that they are timed on, and the folder that keeps their files."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from making import download, export, export_quantised

import regionc as rc

FOLDER = Path.home() / ".cache" / "regionc" / "models"
TOKENS = 128


class Model(NamedTuple):
    title: str
    path: Path
    inputs: dict[str, np.ndarray]
    is_quantised: bool = False


class Recipe(NamedTuple):
    title: str
    make: Callable
    inputs: Callable
    """Takes a random generator."""


def uniform(*shape):
    return lambda rng: {"x": rng.random(shape, np.float32)}


def image(side):
    return uniform(1, 3, side, side)


def sentence(rng, tokens=TOKENS):
    return {"input_ids": rng.integers(1000, 30000, (1, tokens)), "attention_mask": np.ones((1, tokens), np.int64)}


def typed_sentence(rng, tokens=TOKENS):
    return sentence(rng, tokens) | {"token_type_ids": np.zeros((1, tokens), np.int64)}


def next_token(rng, tokens=TOKENS):
    past = {f"past_{k}": rng.standard_normal((1, 12, tokens, 64), np.float32) for k in range(12)}
    mask = np.ones((1, tokens + 1), np.int64)
    return {"ids": rng.integers(50000, size=(1, 1)), "mask": mask, "positions": np.array([[tokens]]), **past}


def export_named_decoder(path, inputs):
    """Traced with two new tokens, as one would leave the causal mask out."""
    axes = {name: {2: "past"} for name in inputs} | {"ids": {1: "new"}, "mask": {1: "total"}, "positions": {1: "new"}}
    longer = {name: np.concatenate([inputs[name], inputs[name][:, -1:]], 1) for name in ("ids", "mask", "positions")}
    export("decoder", path, inputs | longer, axes)


FLOAT = {
    "swin_full": Recipe("Swin-T", partial(export, "swin"), image(224)),
    "swin2sr_full": Recipe("Swin2SR", partial(export, "swin2sr"), image(64)),
    "segformer_full": Recipe("SegFormer-B0", partial(export, "segformer"), image(512)),
    "resnet_full": Recipe("ResNet-50", partial(export, "resnet"), image(224)),
    "mobilenet_full": Recipe("MobileNetV2", partial(export, "mobilenet"), image(224)),
    "minilm": Recipe("MiniLM", partial(download, "Xenova/all-MiniLM-L6-v2"), typed_sentence),
    "decoder_full": Recipe("decoder", partial(export, "decoder"), next_token),
}
QUANTISED = {
    "mobilenet_qdq": Recipe("MobileNetV2, QDQ", partial(export_quantised, "mobilenet"), image(224)),
    "unet_qdq": Recipe("U-Net, QDQ", partial(export_quantised, "unet"), image(128)),
    "inception_qdq": Recipe("Inception, QDQ", partial(export_quantised, "inception"), image(224)),
}
HELD_OUT = {
    "vit_small": Recipe("ViT-S", partial(export, "vit_small"), image(224)),
    "convnext": Recipe("ConvNeXt-T", partial(export, "convnext"), image(224)),
    "efficientnet": Recipe("EfficientNet-B0", partial(export, "efficientnet"), image(224)),
    "whisper_encoder": Recipe("Whisper-tiny encoder", partial(export, "whisper_encoder"), uniform(1, 80, 3000)),
    "distilbert": Recipe("DistilBERT", partial(export, "distilbert"), sentence),
}
"""These show whether speed carries over, so nothing may be tuned on them."""
NAMED = {"decoder_named": Recipe("decoder", export_named_decoder, next_token)}
RECIPES = FLOAT | QUANTISED | HELD_OUT | NAMED


def fetch(name, folder):
    """A model of RECIPES, made now unless `folder` has it."""
    recipe, path = RECIPES[name], folder / f"{name}.onnx"
    inputs = recipe.inputs(np.random.default_rng(0))
    if not path.exists():
        print(f"Making {path}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        # Half a file must not pass for a model in the next run.
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            draft = Path(scratch) / path.name
            recipe.make(draft, inputs)
            draft.replace(path)
    return Model(recipe.title, path, inputs, name in QUANTISED)


def from_file(path):
    """Any model with float inputs of static shape."""
    rng, types = np.random.default_rng(0), rc.from_onnx(path).inputs
    if not all(isinstance(n, int) for x in types.values() for n in x.shape):
        sys.exit(f"{path} has dynamic axes, and so no one shape to be timed at")
    inputs = {name: rng.standard_normal(x.shape).astype(x.dtype) for name, x in types.items()}
    return Model(Path(path).stem, Path(path), inputs)
