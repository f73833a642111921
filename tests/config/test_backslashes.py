import pytest

import ganloom
from ganloom.config.resolve import resolve
from ganloom.config.settings import Settings
from ganloom.recipes import describe


@pytest.mark.parametrize(
    "line",
    [
        r'init_from = "runs\first"',
        r'init_from = "runs\test"',
        r'init_from = "\\server\new"',
        r'init_from = "C:\Users\me"',
        r'init_from = "C:\data"',
        'init_from = "runs\\"',
        r'identity_encoder = ["a.onnx", "models\best.onnx"]',
        r'critic.backbone_weights = "weights\resnet.pth"',
    ],
)
def test_a_windows_path_in_double_quotes_gets_a_hint(line, tmp_path):
    (tmp_path / "a.toml").write_text(line)
    with pytest.raises(ganloom.InputError, match=r"a\.toml.*single quotes"):
        ganloom.check("simswap", tmp_path, config=tmp_path / "a.toml")


@pytest.mark.parametrize("value", [r"'runs\first'", r'"runs\\first"'])
def test_the_hinted_forms_are_read_as_written(value, tmp_path):
    (tmp_path / "a.toml").write_text(f"init_from = {value}")
    assert resolve(Settings, {}, tmp_path / "a.toml", "cpu").init_from == r"runs\first"


def test_other_text_with_an_escape_is_kept_with_a_warning(tmp_path):
    (tmp_path / "a.toml").write_text(r'pairs.hold_out_pattern = "*\test*"')
    with pytest.warns(UserWarning, match=r"the \\t in pairs.hold_out_pattern"):
        settings = resolve(describe("cmcgan").settings, {}, tmp_path / "a.toml", "cpu")
    assert settings.pairs.hold_out_pattern == "*\test*"
