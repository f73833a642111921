"""Which encoders a run gets: several, the set-up one, or its own."""

import shutil

import pytest
import torch
from safetensors.torch import save_file

import ganloom
from ganloom import InputError
from ganloom.cli import build_parser
from ganloom.config.files import read_toml
from ganloom.config.resolve import resolve
from ganloom.faces.installed import install, installed
from ganloom.nets.faces.resnets import IResNet
from ganloom.recipes.simswap.recipe import SimSwapRecipe
from ganloom.recipes.simswap.settings import SimSwapSettings


def encoder_file(path, seed=0):
    torch.manual_seed(seed)
    path.parent.mkdir(exist_ok=True)
    save_file(IResNet(16, 4, (1, 1, 1, 1), 8, True).state_dict(), path)
    return path


def chosen(config=None, **options):
    draft = resolve(SimSwapSettings, options, config, "tiny", is_draft=True)
    return resolve(SimSwapSettings, options, config, "tiny", implied=SimSwapRecipe.defaults_here(draft))


def by_flags(*flags):
    words = ["train", "simswap", "DATA", "--out", "run", *flags]
    options = vars(build_parser(words).parse_args(words))
    return chosen(**{k: v for k, v in options.items() if k not in ("handler", "recipe", "data", "out")})


def test_several_are_given_by_flags_in_toml_or_in_python(tmp_path):
    (tmp_path / "c.toml").write_text('identity_encoder = ["a", "b"]')
    assert chosen(tmp_path / "c.toml").encoder_files == ("a", "b")
    assert by_flags("--identity-encoder", "a", "--identity-encoder=b").encoder_files == ("a", "b")
    assert chosen(identity_encoder=(tmp_path, "b")).encoder_files == (str(tmp_path), "b")
    for one in (by_flags("--identity-encoder", "a"), chosen(tmp_path / "c.toml", identity_encoder="a")):
        assert (one.identity_encoder, one.encoder_files) == ("a", ("a",))
    for wrong in (["a", "none"], 3, [["a"]]):
        with pytest.raises(InputError, match="identity_encoder"):
            chosen(identity_encoder=wrong)


def test_a_run_keeps_each_and_resumes_without_them(faces, tmp_path):
    files = [encoder_file(tmp_path / "given" / f"{seed}.bin", seed) for seed in range(2)]
    ganloom.train("simswap", faces, tmp_path / "run", preset="tiny", steps=4, identity_encoder=files)
    copies = [tmp_path / "run" / "data" / f"identity_encoder{end}.bin" for end in ("", "-2")]
    assert [copy.read_bytes() for copy in copies] == [file.read_bytes() for file in files]
    assert str(tmp_path) not in (tmp_path / "run" / "README.md").read_text()
    shutil.rmtree(tmp_path / "given")
    ganloom.resume(tmp_path / "run", steps=5)


def test_the_set_up_encoder_yields_to_any_word_on_the_encoder(tmp_path, empty_cache):
    assert chosen().encoder_files == ()
    file = encoder_file(tmp_path / "e.bin")
    assert (str(install("encoder", file, [file], "here")),) == chosen().encoder_files
    assert by_flags("--identity-encoder", "none").encoder_files == ()
    assert by_flags("--method", "published", "--recogniser.width", "8").encoder_files == ()
    for beside in (by_flags("--recogniser.width", "8"), by_flags("--own-encoder", "true")):
        assert (beside.encoder_files, beside.trains_encoder) == (chosen().encoder_files, True)
    assert not by_flags("--own-encoder", "false").trains_encoder
    assert chosen(identity_encoder=None).encoder_files == ()
    assert chosen(init_from="run").encoder_files == ("run",)
    for text in ('identity_encoder = "none"', "identity_encoder = []", "identity_encoder = ''"):
        (tmp_path / "c.toml").write_text(text)
        assert chosen(tmp_path / "c.toml").encoder_files == ()
    installed("encoder").write_bytes(b"other")
    with pytest.raises(InputError, match=r"e\.bin has changed .* `ganloom faces setup`"):
        chosen()
    assert chosen(identity_encoder=None).encoder_files == ()


def test_only_a_new_run_takes_the_set_up_encoder(faces, tmp_path, empty_cache):
    ganloom.train("simswap", faces, tmp_path / "before", preset="tiny", steps=4)
    file = encoder_file(tmp_path / "e.bin")
    install("encoder", file, [file], "here")
    assert ganloom.resume(tmp_path / "before", steps=5).spec.encoder.length == 16
    ganloom.train("simswap", faces, tmp_path / "after", preset="tiny", steps=3, own_encoder=False)
    assert "e.bin, from `ganloom faces setup`" in (tmp_path / "after" / "log.txt").read_text()
    assert read_toml(tmp_path / "after" / "config.toml")["identity_encoder"] == str(installed("encoder"))
    shutil.rmtree(empty_cache)
    assert ganloom.resume(tmp_path / "after", steps=4).spec.encoder.length == 8
