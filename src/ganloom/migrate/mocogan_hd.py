"""MoCoGAN-HD's files of format 1."""

from ganloom.migrate import stylegan2
from ganloom.migrate.migration import SCALED_BY_TYPE, Migration, Table, without

# What the earlier release did, for the options that it lacked.
EARLIER = {
    "model.feedback": False,
    "critic.output_scale": 1.0,
    "critic.blur": 0.0,
    "loss.sparsity": 0.0,
    "optim.muon_lr": 0.0,
    "optim.ema": 0.0,
}
# The options that `published` lacks, each with the value at which it had no effect.
NEUTRAL = EARLIER | {"optim.schedule": "constant", "optim.window": 0, "optim.reuse_fakes": False}
OF_DOMAINS = ["domain", "loss.contrastive", "loss.matching"]
OF_DOMAINS += [f"critic.{name}" for name in ("blur", "contrastive_width", "queue", "ema")]
TRACING = [f"trace.{name}" for name in ("steps", "lr", "samples", "weight")]
# Each method's StyleGAN2 method, and the options that it lacks.
METHODS = {
    "replay": ("blend", [*OF_DOMAINS, "image_generator"]),
    "trace": ("adversarial", OF_DOMAINS),
    "blend": ("blend", [*OF_DOMAINS, *TRACING, "image_generator"]),
    "adversarial": ("adversarial", TRACING),
    "published": ("published", [*TRACING, *NEUTRAL]),
}


def _method_of(options: Table) -> str:
    images = None if options.get("image_generator") else stylegan2.method_of(options, "image.")
    if options["domain"] == "in" and options["trace.steps"]:
        return "replay" if images == "blend" else "trace"
    if images == "blend":
        return "blend"
    return "published" if images != "adversarial" and NEUTRAL.items() <= options.items() else "adversarial"


def _settings(options: Table) -> Table:
    options = EARLIER | options
    image_method, dropped = METHODS[method := _method_of(options)]
    current = without(stylegan2.for_method(options, image_method, "image."), *dropped, "clips.animations")
    if options.get("image_generator"):  # which left them unused, whatever their values
        current = without(current, "image")
    if not options.get("clips.animations"):
        current["clips.skips_animations"] = True
    if method != "published" and options["preset"] == "paper":
        current["preset"] = "gpu"
    return current | {
        "method": method,
        "clips.literal_layout": True,
        "clips.channels": 3,
        "clips.hold_out": 0,
    }


MIGRATION = Migration(
    options={"clips.frames", "image.model.channel_base"},
    spec_keys={"directions", "is_generator_given"},
    settings=_settings,
    spec=lambda spec: (
        spec | SCALED_BY_TYPE | {"image": stylegan2.spec(spec["image"]), "literal_layout": True}
    ),
    tensors={
        r"\bcritic_video\.": "critics.video_critic.",
        r"\bcritic_pairs\.": "critics.pair_critic.",
        r"\bcritic_content\.": "critics.content_critic.",
        r"\bcontent_critic\.slow_encoder\.": "content_critic.momentum_encoder.",
    },
    metrics=stylegan2.METRICS,
)
