"""The pictures that get a code of their own, and where those codes start."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ganloom.data.pictures import PictureSet
from ganloom.nets.feature_critic import FeatureCritic

CODE_SCALE = 0.4  # codes are normalised when used, so a smaller stored norm raises their learning rate


class CodedPictures:
    """Item n is (picture, label, n). There are about `most`, evenly spread, and some of every class."""

    def __init__(self, data: PictureSet, most: int, mirror: bool) -> None:
        count, one_of_each = min(most, len(data)), {label: n for n, label in enumerate(data.labels)}
        spread = [n * len(data) // count for n in range(count)]
        seen = {data.labels[index] for index in spread}
        self.data, self.indices = data, spread + [n for label, n in one_of_each.items() if label not in seen]
        labels = [data.labels[index] for index in self.indices]
        self.labels = labels + labels if mirror else labels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, number: int) -> tuple[Tensor, int, int]:
        is_mirrored, place = divmod(number, len(self.indices))
        picture, label = self.data[self.indices[place]]
        return picture.flip(2) if is_mirrored else picture, label, number


@torch.no_grad()
def first_codes(examples: CodedPictures, critic: FeatureCritic, latent: int) -> Tensor:
    """PCA of thumbnails and deep features, half whitened, so that similar pictures start as neighbours."""
    thumbnails, contents = [], []
    for numbers in torch.arange(len(examples)).split(16):
        pictures = torch.stack([examples[number][0] for number in numbers.tolist()]) / 127.5 - 1
        thumbnails.append(F.adaptive_avg_pool2d(pictures, 16).flatten(1))
        contents.append(F.adaptive_avg_pool2d(critic.features(pictures)[-1], 2).flatten(1))
    centred = [rows - rows.mean(0) for rows in map(torch.cat, (thumbnails, contents))]
    rows = torch.cat([part / part.norm().clamp(min=1e-6) for part in centred], dim=1)
    left, values, _ = torch.linalg.svd(rows, full_matrices=False)
    components = (left * values.sqrt())[:, :latent]
    components = F.pad(components, (0, latent - components.shape[1])) + 1e-5 * torch.randn(len(rows), latent)
    return CODE_SCALE * latent**0.5 * F.normalize(components)
