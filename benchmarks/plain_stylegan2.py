"""StyleGAN2's networks as the paper describes them, on ganloom's weights: one convolution per example,
every gain where the formulas have it. Tests hold ganloom's outputs to these, and a benchmark its speed."""

import math

import torch
import torch.nn.functional as F


def activate(x):
    return math.sqrt(2) * F.leaky_relu(x, 0.2)


def scaled(weight):
    return weight / math.sqrt(weight[0].numel())


def blur(x, before, after, gain=1):
    row = x.new_tensor([1, 3, 3, 1]) / 8
    taps = (gain * row.outer(row)).repeat(x.shape[1], 1, 1, 1)
    return F.conv2d(F.pad(x, (before, after, before, after)), taps, groups=x.shape[1])


def linear(layer, x, lr_multiplier=1):
    return F.linear(x, lr_multiplier * scaled(layer.weight), lr_multiplier * layer.bias)


def mapping(generator, z):
    w = z / (z.square().mean(1, keepdim=True) + 1e-8).sqrt()
    for layer in generator.mapping.layers:
        w = activate(linear(layer, w, lr_multiplier=0.01))
    return w


def modulated(layer, x, w, demodulate=True, up=False):
    weights = scaled(layer.weight) * linear(layer.affine, w)[:, None, :, None, None]
    if demodulate:
        weights = weights / (weights.square().sum((2, 3, 4), keepdim=True) + 1e-8).sqrt()
    merged = x.reshape(1, -1, *x.shape[2:])
    if up:
        y = F.conv_transpose2d(merged, weights.transpose(1, 2).flatten(0, 1), stride=2, groups=len(x))
    else:
        y = F.conv2d(merged, weights.flatten(0, 1), padding=weights.shape[-1] // 2, groups=len(x))
    y = y.reshape(len(x), -1, *y.shape[2:])
    return blur(y, 1, 1, gain=4) if up else y


def synthesis(generator, styles, noise):
    x, picture = generator.constant.expand(len(styles), -1, -1, -1), None
    for index, layer in enumerate(generator.convs):
        x = modulated(layer, x, styles[:, index], up=index % 2 == 1)
        x = activate(x + layer.noise_strength * noise[index] + layer.bias[:, None, None])
        if index % 2 == 0:
            output = generator.to_pictures[index // 2]
            y = modulated(output, x, styles[:, index + 1], demodulate=False) + output.bias[:, None, None]
            if picture is not None:
                spread = torch.zeros_like(y)
                spread[..., ::2, ::2] = picture
                y = y + blur(spread, 2, 1, gain=4)
            picture = y
    return picture


def discriminator(critic, pictures):
    def conv(layer, x, **options):
        return activate(F.conv2d(x, scaled(layer.weight), layer.bias, **options))

    x = conv(critic.from_picture, pictures)
    for block in critic.blocks:
        main = conv(block.second, blur(conv(block.first, x, padding=1), 2, 2), stride=2)
        x = (main + F.conv2d(blur(x, 1, 1), scaled(block.skip), stride=2)) / math.sqrt(2)
    deviation = (x.unflatten(0, (-1, critic.group)).var(1, correction=0) + 1e-8).sqrt().mean((1, 2, 3))
    channel = deviation.repeat_interleave(critic.group).view(-1, 1, 1, 1).expand(-1, 1, *x.shape[2:])
    x = conv(critic.last_conv, torch.cat([x, channel], dim=1), padding=1)
    return linear(critic.score, activate(linear(critic.hidden, x.flatten(1))))


def install(recipe):
    """Make a StyleGAN2 recipe train through these functions."""
    generator, critic = recipe.generator, recipe.critic
    generator.mapping.forward = lambda latents, labels: mapping(generator, latents)
    generator.forward = lambda styles, noise: synthesis(generator, styles, noise)
    critic.forward = lambda pictures, labels=None: discriminator(critic, pictures)
