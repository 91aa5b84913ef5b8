"""Augmentations beside torchvision's. `check --page` gives the images, and a search finds what was drawn."""

import os
import subprocess

import numpy as np
import pytest
import torch
import yaml
from pairing import TRAINER
from test_chance import assert_same_distribution, assert_uniform
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from sample_pages import read_page

HEIGHT, WIDTH = 45, 59  # both odd, or a quarter turn would put every pixel just between two
NOISE = np.random.default_rng(0).random((3, HEIGHT, WIDTH))
IMAGE = torch.from_numpy(20 + NOISE**2 * np.reshape([200, 150, 180], (3, 1, 1))).to(torch.uint8)
AS_FLOATS = IMAGE / 255


@pytest.fixture
def seen(tmp_path):
    """The bytes of 32 samples from each page, in batches of `image` and `other`, or of `image` twice."""

    def augmented(augment, pages=1, image=IMAGE, other=None):
        np.save(tmp_path / "x.npy", torch.stack([image, image if other is None else other]).numpy())
        np.save(tmp_path / "y.npy", np.arange(2))
        data = {"type": "npy", "path": "x.npy", "labels": "y.npy", "val": 0, "normalize": "none"}
        config = {
            "data": data | {"layout": "nchw", "shuffle": False, "augment": [augment]},
            "model": ["flatten", {"dense": 2}],
            "epochs": 16,
            "device": "cpu",
        }
        (tmp_path / "net.yaml").write_text(yaml.safe_dump(config))
        photos = []
        for seed in range(pages):
            command = [TRAINER, "check", "net.yaml", f"seed={seed}", "--page", "page.html"]
            env = os.environ | {"TRAINER_DATA": str(tmp_path)}
            subprocess.run(command, cwd=tmp_path, env=env, check=True, stdout=subprocess.DEVNULL)
            photos += [figure.photos[0] for figure in read_page(tmp_path / "page.html")]
        return torch.from_numpy(np.stack(photos)).permute(0, 3, 1, 2)[:, : len(image)].float()

    return augmented


def in_bytes(image):
    return image.float() if image.dtype == torch.uint8 else 255 * image


def nearest(ours, candidates):
    """For each of ours, the closest candidate's place and the share of values that are over a level off."""
    candidates = torch.stack([in_bytes(candidate) for candidate in candidates])
    places = torch.cdist(ours.flatten(1).double(), candidates.flatten(1).double()).argmin(1)
    return places, ((ours - candidates[places]).abs() > 1).flatten(1).float().mean(1)


@pytest.mark.parametrize("image", [IMAGE, AS_FLOATS, IMAGE[:1]], ids=["bytes", "floats", "grey"])
def test_trivial_augment_is_one_of_torchvisions_edits(seen, image):
    """Where a pixel's source lies just between two, the two programs may round it differently."""
    theirs, names, candidates = v2.TrivialAugmentWide(), [], []
    for name, (magnitudes, signed) in theirs._AUGMENTATION_SPACE.items():
        values = magnitudes(31, HEIGHT, WIDTH)
        values = [0] if values is None else values.tolist()
        if name == "Solarize":  # half of its thresholds are whole levels, which may fall on either side
            values = [min(value + nudge, 1) for value in values for nudge in (-1e-4, 1e-4)]
        if name.startswith("Translate"):  # in float32 the middle one is just under 16, and would be cut to 15
            values = [round(value, 4) for value in values]
        for value in values + [-value for value in values if signed]:
            names.append(name)
            candidates.append(
                theirs._apply_image_or_video_transform(image, name, value, "nearest", theirs._fill)
            )
    places, wrong = nearest(seen("trivial_augment", 16, image), candidates)
    for place, share in zip(places, wrong, strict=True):
        assert share <= (0.03 if names[place] in ("Rotate", "ShearX", "ShearY") else 0), names[place]
    torch.manual_seed(0)
    drawn, _ = nearest(torch.stack([in_bytes(theirs(image)) for _ in places]), candidates)
    assert_same_distribution("edit", places, drawn)
    assert {names[place] for place in places} == {names[place] for place in drawn}


@pytest.mark.parametrize("image", [IMAGE, AS_FLOATS], ids=["bytes", "floats"])
@pytest.mark.parametrize(
    ("name", "reach", "low", "high"),
    [
        ("brightness", 1.2, 0, 2.2),
        ("contrast", 0.6, 0.4, 1.6),
        ("saturation", 0.9, 0.1, 1.9),
        ("hue", 0.4, -0.4, 0.4),
    ],
)
def test_each_jitter_has_a_uniform_factor(seen, image, name, reach, low, high):
    candidates = [getattr(F, f"adjust_{name}")(image, factor) for factor in np.linspace(low, high, 1200)]
    places, wrong = nearest(seen({"color_jitter": {name: reach}}, 4, image), candidates)
    assert not wrong.any()
    assert_uniform(places // 300, 4)


def test_jitters_together_change_colours_as_torchvisions_do(seen):
    ours = seen({"color_jitter": {"strength": 0.9, "hue": 0.2}}, 20)
    torch.manual_seed(0)
    theirs = torch.stack([v2.ColorJitter(0.9, 0.9, 0.9, 0.2)(IMAGE) for _ in ours]).float()
    for measure in (torch.mean, torch.std, torch.amax, torch.amin):
        assert_same_distribution(measure.__name__, measure(ours, (1, 2, 3)), measure(theirs, (1, 2, 3)))


def test_rotate_turns_about_the_middle_by_a_uniform_angle(seen):
    """The nearest of these angles is up to 0.025 degrees off, which moves a few pixels."""
    places, wrong = nearest(
        seen({"rotate": 30}, 4), [F.rotate(IMAGE, angle) for angle in np.linspace(-30, 30, 1200)]
    )
    assert wrong.max() < 0.03
    assert_uniform(places // 300, 4)


def rectangles(marked):
    """The top, left, height and width of what is marked in each of [N, H, W]."""
    rows, columns = marked.any(2).int(), marked.any(1).int()
    assert torch.equal(marked.sum((1, 2)), rows.sum(1) * columns.sum(1))
    return {"top": rows.argmax(1), "left": columns.argmax(1), "height": rows.sum(1), "width": columns.sum(1)}


@pytest.mark.parametrize(
    ("augment", "theirs"),
    [
        ("erase", v2.RandomErasing()),
        ({"erase": {"probability": 1, "area": [0.3, 0.9]}}, v2.RandomErasing(1, (0.3, 0.9))),
    ],
)
def test_erased_rectangles_have_torchvisions_sizes_and_places(seen, augment, theirs):
    ours = rectangles(seen(augment, 30)[:, 0] == 0)
    torch.manual_seed(0)
    for name, values in rectangles(torch.stack([theirs(IMAGE)[0] == 0 for _ in range(30 * 32)])).items():
        assert_same_distribution(name, ours[name], values)


@pytest.mark.parametrize("alpha", [0.2, 4.0])
@pytest.mark.parametrize(("kind", "transform"), [("mixup", v2.MixUp), ("cutmix", v2.CutMix)])
def test_the_partner_has_torchvisions_share(seen, kind, transform, alpha):
    pair = torch.stack([torch.zeros_like(AS_FLOATS), torch.ones_like(AS_FLOATS)])
    ours = seen({kind: alpha}, 40, *pair)[::2, 0]
    torch.manual_seed(0)
    mix = transform(alpha=alpha, num_classes=2)
    theirs = torch.stack([(255 * mix(pair, torch.arange(2))[0][0, 0]).round() for _ in ours])
    assert_same_distribution("share", ours.mean((1, 2)), theirs.mean((1, 2)))
    for name, values in rectangles(theirs > 0).items():
        assert_same_distribution(name, rectangles(ours > 0)[name], values)
