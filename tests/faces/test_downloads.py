import pytest
import timm

import ganloom


@pytest.mark.parametrize(("recipe", "section"), [("simswap", "critic"), ("vec2face", "loss")])
def test_a_failed_download_is_named_before_the_data_is_read(recipe, section, tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise OSError("offline")

    monkeypatch.setattr(timm, "create_model", offline)
    with pytest.raises(ganloom.InputError, match=rf"Cannot fetch .*--{section}\.backbone-weights"):
        ganloom.train(recipe, tmp_path, tmp_path / "run", device="cpu")  # which holds no faces
