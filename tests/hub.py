"""Tiny random models, in folders laid out like the public repositories."""

import json

import torch
from diffusers import (
    AutoencoderKL,
    DDIMScheduler,
    MarigoldIntrinsicsPipeline,
    StableDiffusionPipeline,
    UNet2DConditionModel,
)
from safetensors.torch import save_file
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace
from transformers import (
    CLIPImageProcessorPil,
    CLIPTextConfig,
    CLIPTextModel,
    CLIPTokenizer,
    CLIPVisionConfig,
    Dinov2Config,
    Dinov2Model,
    LlamaConfig,
    LlavaConfig,
    LlavaForConditionalGeneration,
    LlavaProcessor,
    PreTrainedTokenizerFast,
)

from stableintrinsic.diffusion.multi_view import MultiViewUNet

UNET = {
    "block_out_channels": (8, 8, 8, 8),
    "layers_per_block": 1,
    "down_block_types": ["DownBlock2D"] * 2 + ["CrossAttnDownBlock2D", "DownBlock2D"],
    "up_block_types": ["UpBlock2D"] * 3 + ["CrossAttnUpBlock2D"],
    "attention_head_dim": 1,
    "norm_num_groups": 2,
    "cross_attention_dim": 8,
    "use_linear_projection": True,
}
SCHEDULE = {"beta_start": 0.00085, "beta_end": 0.012, "prediction_type": "v_prediction", "clip_sample": False}
APPEARANCE = {
    "target_names": ["albedo", "material"],
    "albedo": {"prediction_space": "srgb"},
    "material": {"prediction_space": "stack", "sub_target_names": ["roughness", "metallicity", None]},
}
LIGHTING = {"target_names": ["albedo", "shading", "residual"], "albedo": {"prediction_space": "linear"}}


def stock_parts(unet=None, **schedule):
    torch.manual_seed(0)
    letters = [letter + end for letter in "abcdefghijklmnopqrstuvwxyz" for end in ("", "</w>")]
    words = {word: n for n, word in enumerate(["<|startoftext|>", "<|endoftext|>", *letters])}
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    return {
        "vae": AutoencoderKL(
            block_out_channels=[4] * 4, norm_num_groups=2, mid_block_add_attention=False, **blocks
        ),
        "unet": UNet2DConditionModel(**UNET | (unet or {})),
        "scheduler": DDIMScheduler(
            **SCHEDULE | {"beta_schedule": "scaled_linear", "steps_offset": 1} | schedule
        ),
        "text_encoder": CLIPTextModel(
            CLIPTextConfig(vocab_size=len(words), bos_token_id=0, eos_token_id=1, **sizes)
        ),
        "tokenizer": CLIPTokenizer(vocab=words, merges=[], model_max_length=77),
    }


def stable_diffusion(folder, **schedule):
    unchecked = {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
    pipeline = StableDiffusionPipeline(**stock_parts(**schedule), **unchecked)
    pipeline.save_pretrained(folder)
    return pipeline


def marigold(folder, targets=APPEARANCE):
    count = len(targets["target_names"])
    channels = {"in_channels": 4 + 4 * count, "out_channels": 4 * count}
    parts = stock_parts(channels, rescale_betas_zero_snr=True, timestep_spacing="trailing")
    pipeline = MarigoldIntrinsicsPipeline(
        **parts,
        prediction_type="intrinsics",
        target_properties=targets,
        default_denoising_steps=4,
        default_processing_resolution=64,
    )
    pipeline.save_pretrained(folder, variant="fp16")
    return pipeline


def idarb(folder):
    stable_diffusion(folder, beta_schedule="linear")
    unet = MultiViewUNet(**UNET | {"in_channels": 8, "up_block_types": ["UpBlock2D"] * 4})
    save_file(unet.state_dict(), folder / "unet/diffusion_pytorch_model.safetensors")
    config = json.loads(unet.to_json_string().replace("CrossAttnDownBlock2D", "CrossAttnDownBlockDR2D"))
    custom = {
        "_class_name": "UNetDR2DConditionModel",
        "num_domains": 3,
        "attn1_cd": True,
        "attn_mid_cv": True,
    }
    (folder / "unet/config.json").write_text(json.dumps(config | custom))
    (folder / "model_index.json").write_text('{"_class_name": "IDArbDiffusionPipeline"}')


def supermat(folder):
    weights = {}
    for key, value in stable_diffusion(folder).unet.state_dict().items():
        for branch in (0, 1):
            doubled = key.replace("up_blocks.3.", f"last_up_blocks.{branch}.")
            weights[doubled.replace("conv_out.", f"rep_conv_out.{branch}.")] = value.clone()
    (folder / "unet/diffusion_pytorch_model.safetensors").unlink()
    torch.save(weights, folder / "supermat.pth")


def marigold_lighting(folder):
    return marigold(folder, LIGHTING)


def dinov2(folder):
    torch.manual_seed(0)
    Dinov2Model(Dinov2Config(hidden_size=8, num_hidden_layers=2, num_attention_heads=1)).save_pretrained(
        folder
    )


def _words():
    known = ["?", "<image>", "Red", "Green", "Yes", "No"]
    words = Tokenizer(WordLevel({word: n for n, word in enumerate(known)}, "?"))
    words.pre_tokenizer = Whitespace()
    return PreTrainedTokenizerFast(
        tokenizer_object=words, additional_special_tokens=["<image>"], pad_token="?"
    )


def vision_language(folder):
    """A LLaVA, which is another family than the default judge's."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 1}
    vision = CLIPVisionConfig(image_size=128, patch_size=32, **sizes)
    text = LlamaConfig(vocab_size=6, initializer_range=0.2, **sizes)
    config = LlavaConfig(vision_config=vision, text_config=text, image_token_index=1)
    LlavaForConditionalGeneration(config).save_pretrained(folder)
    LlavaProcessor(
        CLIPImageProcessorPil(size={"shortest_edge": 128}, crop_size=128),
        _words(),
        patch_size=32,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template="<image> {{ messages[0].content[1].text }}",
    ).save_pretrained(folder)


def internvl(folder):
    """Code of its own with InternVL's `chat`, which names the marker that is further left."""
    (folder / "modeling_internvl_chat.py").write_text(f"""
import pathlib, torch, transformers
class Config(transformers.PretrainedConfig):
    model_type = "stand_in"
class Model(transformers.PreTrainedModel):
    config_class = Config
    def __init__(self, config):
        super().__init__(config)
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.post_init()
    def chat(self, tokenizer, pixels, question, settings):
        pathlib.Path({str(folder / "ran")!r}).write_text(question)
        red, green = (((pixels[0, n] > 2.2) & (pixels[0, 2] < -1.8)).nonzero()[:, 1].min() for n in (0, 1))
        return "The " + ("Red" if red < green else "green") + " point is nearer than the red or green one."
""")
    classes = {"AutoConfig": "modeling_internvl_chat.Config", "AutoModel": "modeling_internvl_chat.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "stand_in", "auto_map": classes}))
    save_file({"weight": torch.zeros(1)}, folder / "model.safetensors")
    _words().save_pretrained(folder)
