"""A model file whose header is wrong either loads or is refused, and costs no more than its tensors."""

import copy
import json
import random
import struct
import warnings
import zlib
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch import nn

import ganloom
from ganloom.faces.encoding.encoder_files import read_encoder
from ganloom.recipes import BUILT_IN
from ganloom.storage.archive import Archive
from ganloom.storage.building import SPARE_NUMBERS, build_for

RELEASED = Path(__file__).parent.parent / "fixtures" / "format-1"
REMOVED = object()
VALUES = [0, -1, 1, 3, 700, 30_000, 10**7, 10**12, 10**30, 0.5, 1e300, float("nan"), True, False, None]
VALUES += ["", "x", [], [0], [1] * 3000, [30_000] * 4, [[1, 1]], {}, {"x": 1}, REMOVED]


def released(name):
    return RELEASED / name / "model.safetensors"


def places(value, above=()):
    """The keys that lead to each value in a table."""
    items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, inner in items:
        yield (*above, key)
        if key != "settings":  # which loading does not read
            yield from places(inner, (*above, key))


def edited(table, place, value):
    inner = table = copy.deepcopy(table)
    for key in place[:-1]:
        inner = inner[key]
    if value is REMOVED:
        del inner[place[-1]]
    else:
        inner[place[-1]] = value
    return table


def split(content):
    """A safetensors file's header, and its tensors' bytes."""
    end = 8 + struct.unpack("<Q", content[:8])[0]
    return json.loads(content[8:end]), content[end:]


def joined(header, rest):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + rest


def in_format_1(config, tensors):
    text = json.dumps(config)
    parts = (name.encode() + tensors[name].numpy().tobytes() for name in sorted(tensors))
    checksum = zlib.crc32(text.encode() + b"".join(parts))
    return safetensors.torch.save(
        tensors, {"format_version": "1", "config": text, "crc32": f"{checksum:08x}"}
    )


def loads(content, folder, opener=ganloom.load):
    """False if it is refused."""
    (file := folder / "model.safetensors").write_bytes(content)
    try:
        with warnings.catch_warnings(action="ignore"):
            opener(file)
    except ganloom.InputError as error:
        assert str(file) in str(error)
        return False
    return True


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("recipe", BUILT_IN)
def test_an_edited_config_with_a_valid_checksum_loads_or_is_refused(recipe, version, tmp_path):
    if version == 1:
        content = released(recipe).read_bytes()
        config = json.loads(split(content)[0]["__metadata__"]["config"])
        tensors, encode = safetensors.torch.load(content), in_format_1
    else:
        archive = Archive.read(released(recipe))
        config, tensors, encode = archive.config, archive.tensors, lambda *parts: Archive(*parts).to_bytes()
    assert loads(encode(config, tensors), tmp_path)
    rng, everywhere = random.Random(f"{recipe} {version}"), list(places(config))
    edits = [edited(config, rng.choice(everywhere), rng.choice(VALUES)) for _ in range(8)]
    assert not all([loads(encode(edit, tensors), tmp_path) for edit in edits])  # noqa: C419 (each is tried)


def test_no_edit_of_the_header_passes_the_checksum(tmp_path):
    header, rest = split(Archive.read(released("stylegan2")).to_bytes())
    rng, everywhere = random.Random(0), list(places(header))
    for _ in range(150):
        edit = edited(header, rng.choice(everywhere), rng.choice([*VALUES, "I32", "F16", "1", "0"]))
        assert edit == header or not loads(joined(edit, rest), tmp_path)


@pytest.mark.parametrize("change", [lambda entry: {"dtype": "I32"}, lambda e: {"shape": e["shape"][::-1]}])
def test_the_same_bytes_in_another_type_or_shape_are_refused(change, tmp_path):
    old = released("stylegan2").read_bytes()
    for content, words in ((old, "its tensor"), (Archive.from_bytes(old, "it").to_bytes(), "checksum")):
        header, rest = split(content)
        entry = next(entry for entry in header.values() if entry.get("shape") == [8, 8, 3, 3])
        entry.update(change(entry))
        (tmp_path / "model.safetensors").write_bytes(joined(header, rest))
        with pytest.raises(ganloom.InputError, match=words):
            ganloom.load(tmp_path / "model.safetensors")


@pytest.mark.parametrize("recipe", BUILT_IN)
def test_a_released_model_with_whole_numbers_for_floats_is_refused(recipe, tmp_path):
    header, rest = split(released(recipe).read_bytes())
    floats = [name for name, entry in header.items() if entry.get("dtype") == "F32"]
    for name in {random.Random(recipe).choice(floats), *header.keys() & {"people"}}:
        assert not loads(joined(edited(header, (name, "dtype"), "I32"), rest), tmp_path)


def test_a_released_checkpoint_with_whole_numbers_in_its_optimiser_is_refused():
    header, rest = split(next((RELEASED / "stylegan2" / "checkpoints").iterdir()).read_bytes())
    next(entry for name, entry in header.items() if name.endswith("exp_avg"))["dtype"] = "I32"
    with pytest.raises(ganloom.InputError, match="should hold floats"):
        Archive.from_bytes(joined(header, rest), "it")


@pytest.mark.parametrize("config", [None, [], "x", {}, {"recipe": 1, "spec": {}}])
def test_a_config_of_another_form_is_refused(config, tmp_path):
    assert not loads(Archive(config, {}).to_bytes(), tmp_path)
    assert not loads(in_format_1(config, {}), tmp_path)


def test_an_identity_encoder_is_checked_like_a_model(tmp_path):
    archive = Archive.read(released("arcface"))
    for name, value in (("width", 10**6), ("depths", [10**9] * 4), ("length", -1)):
        content = Archive(edited(archive.config, ("spec", name), value), archive.tensors).to_bytes()
        assert not loads(content, tmp_path, read_encoder)


def test_a_network_that_outgrows_its_tensors_takes_no_memory():
    made = []

    def make():
        made.append(nn.Linear(10_000, 10_000))
        return made[-1]

    with pytest.raises(ganloom.InputError, match=r"bias is \(2,\), where this network's is \(10000,\)"):
        build_for(nn.Linear(2, 2).state_dict(), make)
    assert [layer.weight.is_meta for layer in made] == [True]


def test_an_endless_list_of_layers_is_cut_short():
    with pytest.raises(ganloom.InputError, match="far more layers"):
        build_for({}, lambda: nn.Sequential(*(nn.Linear(1, 1) for _ in range(10**12))))


def test_a_network_may_hold_much_that_it_does_not_store():
    def make():
        layer = nn.Linear(2, 2)
        layer.register_buffer("table", torch.ones(2 * SPARE_NUMBERS), persistent=False)
        return layer

    assert build_for(nn.Linear(2, 2).state_dict(), make).table.sum() == 2 * SPARE_NUMBERS
