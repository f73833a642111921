"""Only --method chooses the method, and a subclass's hooks are called by the methods that take one."""

import pytest

import ganloom
from ganloom import InputError, StyleGAN2Recipe
from tests.support import metrics

HOOKS = ("build_critic", "generator_loss", "critic_loss", "real", "generate", "score", "phases", "after_step")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"loss.kind": "logistic"}, "--method adversarial --loss.kind logistic"),
        ({"augment.kind": "ada"}, "--method adversarial --augment.kind ada"),
        ({"fit.share": 0}, "--method adversarial$"),
        ({"method": "blend", "fit.share": "0"}, "--method adversarial$"),
        ({"method": "published", "optim.muon_lr": 0.01}, "not to published"),
        ({"method": "published", "augment.kind": "diffaugment"}, "'ada' or 'off'"),
        ({"method": "adversarial", "fit.pictures": 1}, "--method blend"),
        ({"pictures.label_tables": False}, "Unknown option"),
    ],
)
def test_an_option_of_another_method_is_refused(pictures, options, words):
    with pytest.raises(InputError, match=words):
        ganloom.check("stylegan2", pictures, **options)


@pytest.mark.parametrize(("options", "name"), [({}, "adversarial"), ({"method": "published"}, "published")])
def test_a_subclass_has_every_hook_called(pictures, tmp_path, options, name):
    called = set()

    def noting(hook):
        def override(recipe, *arguments):
            called.add(hook)
            return getattr(StyleGAN2Recipe, hook)(recipe, *arguments)

        return override

    constant = ganloom.losses.AdversarialLoss(lambda real, fake: 0 * real.sum() + 3, lambda fake: fake.mean())
    mine = type(
        "Mine", (StyleGAN2Recipe,), {hook: noting(hook) for hook in HOOKS} | {"adversarial": constant}
    )
    ganloom.train(mine, pictures, tmp_path, preset="tiny", steps=1, **options)
    assert called == set(HOOKS)
    assert metrics(tmp_path)[0]["critic/adversarial"] == 3
    assert (tmp_path / "log.txt").read_text().startswith(f"Method: {name}.")


def test_a_subclass_may_have_stages_that_carry_nothing(pictures, tmp_path):
    class Mine(StyleGAN2Recipe):
        def stages(self):
            return [ganloom.Stage(name, 1, self.data) for name in ("first", "second")]

    assert ganloom.train(Mine, pictures, tmp_path, preset="tiny").generator.mean_style.any()
    assert ["critic/adversarial" in row for row in metrics(tmp_path)] == [True, True]


@pytest.mark.parametrize("method", ["autoencoder", "blend", "published"])
def test_a_method_that_cannot_train_a_subclass_names_the_one_that_can(pictures, tmp_path, method):
    class Mine(StyleGAN2Recipe):
        adversarial = ganloom.losses.RELATIVISTIC

    with pytest.raises(InputError, match="--method adversarial"):
        ganloom.train(Mine, pictures, tmp_path, preset="tiny", method=method)
