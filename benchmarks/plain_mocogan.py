"""One MoCoGAN-HD iteration in the in-domain form, as the paper describes it, on ganloom's weights.

It has one convolution per frame in the generator, stock layers in the critics, and no thought for what
needs a gradient, except that the image generator's weights get none.
"""

import torch
import torch.nn.functional as F

from benchmarks import plain_stylegan2


def critic(network, x):
    convolve, pool = (F.conv2d, F.avg_pool2d) if x.ndim == 4 else (F.conv3d, F.avg_pool3d)
    stride = 2 if x.ndim == 4 or x.shape[2] > 16 else (1, 2, 2)
    scores = []
    for copy, y in zip(network.copies, (x, pool(x, 3, stride, 1, count_include_pad=False)), strict=True):
        for index, layer in enumerate(layer for layer in copy if hasattr(layer, "weight")):
            y = convolve(y, layer.weight.contiguous(), layer.bias, layer.stride, layer.padding)
            y = F.instance_norm(y) if 0 < index < 4 else y
            y = F.leaky_relu(y, 0.2) if index < 4 else y
        scores.append(y)
    return scores


def relativistic(network, higher, lower):
    pairs = zip(critic(network, higher), critic(network, lower), strict=True)
    return sum(((p - q.mean() - 1).square().mean() + (q - p.mean()).square().mean()) / 2 for p, q in pairs)


def video(clips):
    stacked = torch.cat([clips[:, :1].expand_as(clips[:, 1:]), clips[:, 1:]], dim=2).transpose(1, 2)
    return (stacked.flip(2) if torch.rand(()) < 0.5 else stacked).contiguous()


def pair(clips):
    return torch.cat([clips[:, 0], clips[:, int(torch.randint(1, clips.shape[1], ()))]], dim=1)


class Trainer:
    def __init__(self, recipe):
        self.recipe, self.generator = recipe, recipe.model.image.generator.requires_grad_(False)
        networks = recipe.model.motion, recipe.critics.video_critic, recipe.critics.pair_critic
        self.motion, self.video, self.image = (
            torch.optim.Adam(network.requires_grad_().parameters(), 1e-4, (0.5, 0.999))
            for network in networks
        )

    def generate(self, count, frames):
        generator, latent = self.generator, self.generator.arch.latent
        noise = torch.randn(count, frames - 1, latent)
        first = plain_stylegan2.mapping(generator, torch.randn(count, latent))
        path, recovered = self.recipe.model.motion(first, noise)
        maps = generator.draw_noise(lambda *size: torch.randn(count, *size).repeat_interleave(frames, dim=0))
        styles = path.flatten(0, 1)[:, None].expand(-1, generator.num_styles, -1)
        clips = plain_stylegan2.synthesis(generator, styles, maps).unflatten(0, (count, frames))
        return clips, -F.cosine_similarity(recovered, noise, dim=2).mean()

    def step(self, real):
        def update(optimizer, loss):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        for_video, for_pairs = self.recipe.critics.video_critic, self.recipe.critics.pair_critic
        for _ in range(5):
            fake, loss = self.generate(*real.shape[:2])
            loss = loss + relativistic(for_video, video(fake), video(real))
            update(self.motion, loss + relativistic(for_pairs, pair(fake), pair(real)))

        fake = self.generate(*real.shape[:2])[0].detach()
        sides = video(real), video(fake)
        blend = torch.lerp(*sides, torch.rand(len(real), 1, 1, 1, 1)).requires_grad_()
        gradients = [
            torch.autograd.grad(s.sum(), blend, create_graph=True)[0] for s in critic(for_video, blend)
        ]
        penalty = (torch.cat(gradients).norm(dim=1) - 1).square().mean()
        update(self.video, relativistic(for_video, *sides) + 10 * penalty)
        update(self.image, relativistic(for_pairs, pair(real), pair(fake)))
