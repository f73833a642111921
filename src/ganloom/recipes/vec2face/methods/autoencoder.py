"""Vec2Face whose own encoder learns together with the generator, on composite people.

A recogniser that has seen few people keeps only what tells those apart. An encoder R from whose vector the
generator must redraw another photo of the person keeps what they look like. The generator G first draws
eigenface coefficients S(v, p) from a vector v and a pose and expression p, and then sharpens that sketch.
With c for a photo's coefficients, f = softplus, and Lap₁ the L1 distance of Laplacian pyramids:

    sketching   ‖S(R(x'), p) − c(x)‖², for two photos x' and x of one person; it trains R and S
    generator   f(−D(φ(y))) + perceptual × ‖φ(y) − φ(x)‖₁ + pixel × Lap₁(y, x) + identity × (1 − cos(R(y), v))
    critic      f(D(φ(y))) + f(−D(φ(x)))

There y = G(v, p), and φ are frozen features. v is R(x), or else invented, and then has no x to match.
"""

import math
from collections.abc import Iterator
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ganloom.augment.draws import SeededDraws
from ganloom.backend.randomness import generator_for, seeded
from ganloom.base.progress import current_sink
from ganloom.engine.health import Advice, Diagnostics
from ganloom.engine.recipe import Batch, Phase, Stage
from ganloom.engine.schedules import LRSchedule
from ganloom.faces.data.augment import random_affine
from ganloom.faces.data.people import BATCH, FaceSet
from ganloom.faces.data.templates import face_mask
from ganloom.faces.encoding.encoder import EncoderSpec, IdentityEncoder
from ganloom.faces.encoding.identities import OwnEncoder
from ganloom.faces.model import identity_distance
from ganloom.losses.adversarial import LOGISTIC
from ganloom.losses.reconstruction import laplacian_l1, perceptual_l1
from ganloom.nets.faces.eigenfaces import EigenEncoder, Eigenfaces
from ganloom.nets.feature_critic import STAGES, FeatureCritic, shifts_at
from ganloom.optim.ema import EMA
from ganloom.optim.muon import adam_or_muon
from ganloom.recipes.vec2face.composites import Doubles, composites
from ganloom.recipes.vec2face.pose import STRENGTH
from ganloom.recipes.vec2face.posed import Posed
from ganloom.recipes.vec2face.settings import AutoencoderSettings
from ganloom.recipes.vec2face.sketcher import Sketcher

DRAWS = 32  # pairs for each example of a sketching batch, since dense layers are cheap
SAME_PHOTO = 0.3  # their share in which x' is x. More keeps more detail, and lets the pose into the vector.
NOISE = 0.15  # on a vector, in its entries' deviation, so that near vectors draw alike
CENTRING = 0.3
INVENTED = 0.25  # the share of the last stage's vectors
SURROUNDINGS = 0.2  # their pixels' weight in the eigenfaces, to which the face adds 1
LEAST_SKETCHING_STEPS = 500
FACES_PER_COMPONENT = 6  # from which the eigenfaces are found


class Autoencoder(Posed):
    advice = Advice(
        divergence="a lower --optim.lr and --optim.muon-lr",
        critic_won="a wider --model.sharpener",
        variety="a larger --loss.perceptual",
        response="more --optim.sketching-examples",
    )
    settings: AutoencoderSettings
    generator: Sketcher
    critic: FeatureCritic
    # What is made for sketching, each (pairs, 2, ...): R's input or result, c, and the photos' numbers.
    seen: Tensor
    coefficients: Tensor
    numbers: Tensor

    def __init__(self, settings: AutoencoderSettings, data: FaceSet) -> None:
        super().__init__(settings, data)
        # What a pretrained encoder adds to the vector plays no part in a sketch, unless there is no other.
        if settings.trains_encoder:
            for generator in (self.generator, self.model.generator):
                generator.get_parameter("to_coefficients.0.weight").data[:, : self._pretrained_length] = 0

    def sketching_loss(self, batch: Batch) -> dict[str, Tensor]:
        pair, which, same = batch.rand(3, DRAWS).transpose(0, 1).flatten(1)
        pair, wanted = (pair * len(self.seen)).long().clamp(max=len(self.seen) - 1), (which < 0.5).long()
        vectors, terms = self.seen[pair, torch.where(same < SAME_PHOTO, wanted, 1 - wanted)], {}
        if self.settings.trains_encoder:
            vectors = self._own.of_coefficients(vectors)
            # So that centring the finished encoder changes nothing.
            terms["centring"] = CENTRING * vectors.unflatten(0, (-1, DRAWS)).mean(1).square().mean()
        noise = NOISE * self.model.space.deviation * batch.randn(DRAWS, vectors.shape[1]).flatten(0, 1)
        sketches = self.generator.to_coefficients(
            self._codes(self._as_joined(vectors + noise), self.numbers[pair, wanted])
        )
        return {"eigenfaces": F.mse_loss(sketches.float(), self.coefficients[pair, wanted])} | terms

    def generator_loss(self, batch: Batch) -> dict[str, Tensor]:
        loss, space, (doubles, numbers) = self.settings.loss, self.model.space, batch.examples
        photos = composites(doubles[:, :1], batch, loss.composites)[:, 0]
        person, photo, noise = batch.randn(3, self.model.spec.encoder.length).unbind(1)
        is_invented = batch.rand(1) < INVENTED
        vectors = torch.where(
            is_invented,
            space.invented(person) + photo @ space.within,
            self.model.encoder(photos) + NOISE * space.deviation * noise,
        )
        faces = self.generator(self._codes(vectors, numbers[:, 0]), batch.rand(self.generator.tokens))
        of_fake, of_real = self._features(batch, fake=faces, real=photos)
        fooling = torch.stack(list(map(LOGISTIC.generator, self.critic.scores(of_fake)))).mean()
        counts = ~is_invented[:, 0] / (1 - INVENTED)
        seen = self.model.encoder(random_affine(faces, batch, loss.jitter))
        return {
            "adversarial": loss.adversarial * fooling,
            "perceptual": loss.perceptual * (counts * perceptual_l1(of_fake, of_real)).mean(),
            "pixel": loss.pixel * (counts * laplacian_l1(faces - photos)).mean(),
            "identity": loss.identity * identity_distance(seen, vectors),
        }

    def critic_loss(self, batch: Batch) -> dict[str, Tensor]:
        real, fake = (
            self.critic.scores([batch.stashed(f"{origin}_{n}") for n in range(STAGES)])
            for origin in ("real", "fake")
        )
        batch.report_scores(torch.cat(real, dim=1), torch.cat(fake, dim=1))
        return {"adversarial": torch.stack(list(map(LOGISTIC.critic, real, fake))).mean()}

    def _as_joined(self, vectors: Tensor) -> Tensor:
        """The own encoder's, in the place and at the scale that they will have beside pretrained ones'."""
        spec = self.model.spec.encoder
        if not (self.settings.trains_encoder and spec.parts):
            return vectors
        gain = math.sqrt(spec.length / len(spec.parts) / vectors.shape[1])  # every part gets the same weight
        return F.pad(gain * vectors, (self._pretrained_length, 0))

    def _codes(self, vectors: Tensor, numbers: Tensor) -> Tensor:
        photo, view = numbers.unbind(1)
        return self.model.codes(vectors.float(), self.yaws[photo, view], self.expressions[photo])

    def _features(self, batch: Batch, **pictures: Tensor) -> list[list[Tensor]]:
        """Of each, shifted alike. They are stashed for the critic, as are the pictures."""
        shifts, found = shifts_at(batch.rand(2)), []
        for origin, faces in pictures.items():
            batch.stash(origin, faces)
            found.append(self.critic.features(faces, shifts))
            for n, maps in enumerate(found[-1]):
                batch.stash(f"{origin}_{n}", maps)
        return found

    def build_own_encoder(self) -> OwnEncoder:
        sizes = {"width": self.settings.model.components, "length": self.settings.recogniser.length}
        encoder = IdentityEncoder(EncoderSpec(kind="eigenfaces", side=self.data.side, **sizes))
        encoder.begin_training(self.data)
        return OwnEncoder(encoder, people=None, stages=[])

    def build_critic(self) -> nn.Module:
        loss, people = self.settings.loss, self.data.training
        return FeatureCritic(loss.backbone, loss.backbone_weights, people.pictures(people.spread(64)))

    @property
    def _own(self) -> EigenEncoder:
        network = self.model.encoder.members()[-1].network
        assert isinstance(network, EigenEncoder)
        return network

    @property
    def _pretrained_length(self) -> int:
        return self.model.spec.encoder.length - self.settings.recogniser.length

    @cached_property
    def examples(self) -> Doubles:  # type: ignore[override]
        yaws, expressions = self.measured
        expressions = expressions[:, None].expand(-1, yaws.shape[1], -1)
        traits = torch.cat([STRENGTH * yaws[..., None], expressions[..., :1]], 2)
        return Doubles(self.data.training, traits, self.settings.seed)

    def generator_stages(self) -> list[Stage]:
        steps = math.ceil(self.settings.optim.sketching_examples / self.settings.train.batch)
        sketching = Stage(
            "sketching",
            steps,
            cost=0.25,
            least_steps=min(steps, LEAST_SKETCHING_STEPS),
            begin=self._begin_sketching,
            phases=self.sketching_phases,
            diagnostics=Diagnostics,
        )
        return [sketching, *super().generator_stages()]

    def _composite_pairs(self, count: int) -> Iterator[tuple[Tensor, Tensor]]:
        """On the CPU, so that they are the same on any device."""
        rng, batches = generator_for(self.settings.seed, "pairs"), self.examples.batches(count)
        for doubles, numbers in current_sink().track(
            batches, math.ceil(count / BATCH), "mixing people", "batch"
        ):
            yield composites(doubles, SeededDraws(len(doubles), rng), self.settings.loss.composites), numbers

    def _begin_sketching(self) -> None:
        """A fine-tuning keeps its source's eigenfaces and encoder, and learns to sketch from those."""
        if not self.settings.init_from:
            self._fit_eigenfaces()
        if not self.settings.trains_encoder:
            self.fit_statistics()

    def _fit_eigenfaces(self) -> None:
        fitted = Eigenfaces(self.data.side, self.settings.model.components)
        pairs = self._composite_pairs(FACES_PER_COMPONENT * len(fitted.axes) // 2)
        with seeded(self.settings.seed, "eigenfaces"):
            weights = SURROUNDINGS + face_mask(fitted.side, self.settings.faces.template)
            faces = torch.cat([photos.flatten(0, 1) for photos, _ in pairs])
            fitted.fit(faces, weights, most=len(self.data.training))  # more would span the very photos
        users = [self.generator, self.model.generator, *([self._own] if self.settings.trains_encoder else [])]
        for network in users:
            network.eigenfaces.load_state_dict(fitted.state_dict())

    def sketching_phases(self) -> list[Phase]:
        optim, is_own, device, rows = self.settings.optim, self.settings.trains_encoder, self.model.device, []
        for photos, numbers in self._composite_pairs(optim.pairs):
            faces = photos.flatten(0, 1).to(device)
            coefficients = self.generator.eigenfaces(faces)
            seen = coefficients if is_own else self.model.encoder(faces)
            rows.append((seen.unflatten(0, (-1, 2)), coefficients.unflatten(0, (-1, 2)), numbers.to(device)))
        self.seen, self.coefficients, self.numbers = map(torch.cat, zip(*rows, strict=True))
        weights = [*self.generator.to_coefficients.parameters(), *(self._own.parameters() if is_own else ())]
        optimizer = adam_or_muon(weights, 3 * optim.lr, (0.9, 0.99), 3 * optim.muon_lr, 0.9)
        latest = EMA(self.model.generator, self.generator, decay=0)  # an average would lag behind the encoder
        return [
            Phase("sketching", optimizer, self.sketching_loss, schedule=LRSchedule("linear", 0.5), ema=latest)
        ]

    def drawing_phases(self) -> list[Phase]:
        """The sketch stays as it is, or the critic would draw all people towards a few safe faces."""
        optim, schedule = self.settings.optim, LRSchedule("linear", 0.5, 0.02, 20)
        generator = adam_or_muon(self.generator.sharpener.parameters(), optim.lr, (0.0, 0.99), optim.muon_lr)
        # The heads' weights are scaled as they are used, so their rates are far higher.
        critic = adam_or_muon(self.critic.trained_parameters(), 4 * optim.lr, (0.0, 0.99), 24 * optim.muon_lr)
        return [
            Phase("generator", generator, self.generator_loss, schedule=schedule, ema=self.average()),
            Phase("critic", critic, self.critic_loss, schedule=schedule),
        ]
