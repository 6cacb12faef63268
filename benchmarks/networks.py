"""The architectures of the model tables, in torch. Weights are random, as time does not depend on them."""

import torch
import transformers
from torch import nn


class Encoder(nn.Module):
    """A model of transformers that takes tensors by position, and gives only its main result."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *tensors):
        return self.inner(*tensors)[0]


class CachedDecoder(nn.Module):
    """A step of generation, with the cache as plain tensors: each layer's keys, then its values."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, ids, mask, positions, *past):
        cache = transformers.DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        hidden = self.inner(ids, past_key_values=cache, attention_mask=mask, position_ids=positions)[0]
        results = [hidden]
        for layer in cache.layers:
            results += [layer.keys, layer.values]
        return tuple(results)


def conv_block(channels, filters, kernel, stride=1):
    convolution = nn.Conv2d(channels, filters, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters), nn.ReLU())


class UNet(nn.Module):
    """The first of `widths` at full size, and a U-Net of the others at half size."""

    def __init__(self, channels, widths):
        super().__init__()
        width, *deeper = widths
        self.encode = nn.Sequential(conv_block(channels, width, 3), conv_block(width, width, 3))
        self.below = None
        if deeper:
            self.below = nn.Sequential(nn.MaxPool2d(2), UNet(width, deeper), nn.Upsample(scale_factor=2))
            self.decode = nn.Sequential(conv_block(width + deeper[0], width, 3), conv_block(width, width, 3))

    def forward(self, x):
        skip = self.encode(x)
        if self.below is None:
            return skip
        return self.decode(torch.cat([skip, self.below(skip)], 1))


class InceptionBlock(nn.Module):
    """Four branches side by side, each `width` wide."""

    def __init__(self, channels, width):
        super().__init__()
        self.branches = nn.ModuleList(
            [
                conv_block(channels, width, 1),
                nn.Sequential(conv_block(channels, width, 1), conv_block(width, width, 3)),
                nn.Sequential(conv_block(channels, width // 2, 1), conv_block(width // 2, width, 5)),
                nn.Sequential(nn.AvgPool2d(3, 1, 1), conv_block(channels, width, 1)),
            ]
        )

    def forward(self, x):
        return torch.cat([branch(x) for branch in self.branches], 1)


def swin():
    return Encoder(transformers.SwinModel(transformers.SwinConfig()))


def swin2sr():
    """The lightweight variant, which doubles an image's size."""
    config = transformers.Swin2SRConfig(upsampler="pixelshuffledirect", upscale=2, embed_dim=60)
    config.depths, config.num_heads, config.num_layers = [6] * 4, [6] * 4, 4
    return Encoder(transformers.Swin2SRForImageSuperResolution(config))


def segformer():
    return Encoder(transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig()))


def resnet():
    return Encoder(transformers.ResNetModel(transformers.ResNetConfig()))


def mobilenet():
    return Encoder(transformers.MobileNetV2Model(transformers.MobileNetV2Config()))


def decoder():
    config = transformers.GPT2Config(n_layer=6, use_cache=True, attn_implementation="eager")
    return CachedDecoder(transformers.GPT2Model(config))


def unet():
    return nn.Sequential(UNet(3, [16, 32, 64, 128]), nn.Conv2d(16, 8, 1))


def inception():
    stem = conv_block(3, 32, 3, stride=2), nn.MaxPool2d(3, 2, 1), conv_block(32, 64, 3), nn.MaxPool2d(3, 2, 1)
    fine = InceptionBlock(64, 32), InceptionBlock(128, 64), nn.MaxPool2d(3, 2, 1)
    coarse = InceptionBlock(256, 96), InceptionBlock(384, 128)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 100)
    return nn.Sequential(*stem, *fine, *coarse, *head)


def vit_small():
    config = transformers.ViTConfig(hidden_size=384, num_attention_heads=6, intermediate_size=1536)
    return Encoder(transformers.ViTModel(config, add_pooling_layer=False))


def convnext():
    # At the default scale of 1e-6, a wrong block would not show in the result.
    return Encoder(transformers.ConvNextModel(transformers.ConvNextConfig(layer_scale_init_value=0.5)))


def efficientnet():
    config = transformers.EfficientNetConfig(width_coefficient=1.0, depth_coefficient=1.0, hidden_dim=1280)
    return Encoder(transformers.EfficientNetModel(config))


def whisper_encoder():
    return Encoder(transformers.WhisperModel(transformers.WhisperConfig()).encoder)


def distilbert():
    return Encoder(transformers.DistilBertModel(transformers.DistilBertConfig()))
