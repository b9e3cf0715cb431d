"""The paper's architecture with random weights, at its own size or a smaller one."""

from diffusers import AutoencoderKL

from .detail import LEVELS, DetailNetwork
from .multi_view import MultiViewUNet
from .pipeline import PAPER_TASKS, StableIntrinsicPipeline, zero_snr_scheduler
from .prompts import Prompts
from .shape import PaperShape


def random_pipeline(shape: PaperShape) -> StableIntrinsicPipeline:
    levels, inner = len(shape.vae_widths), len(shape.unet_widths) - 1
    vae = AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * levels,
        up_block_types=["UpDecoderBlock2D"] * levels,
        block_out_channels=shape.vae_widths,
        layers_per_block=shape.layers,
        norm_num_groups=shape.groups,
    )
    unet = MultiViewUNet(
        in_channels=8,
        down_block_types=["CrossAttnDownBlock2D"] * inner + ["DownBlock2D"],
        up_block_types=["UpBlock2D"] + ["CrossAttnUpBlock2D"] * inner,
        block_out_channels=shape.unet_widths,
        layers_per_block=shape.layers,
        attention_head_dim=[width // shape.head_width for width in shape.unet_widths],  # it means the heads
        cross_attention_dim=shape.text_width,
        norm_num_groups=shape.groups,
        use_linear_projection=True,
    )
    prompts = Prompts(PAPER_TASKS, shape.text_tokens, shape.text_width)
    return StableIntrinsicPipeline(vae, unet, zero_snr_scheduler(), prompts, view_px=shape.view_px)


def new_detail_network(vae: AutoencoderKL, shape: PaperShape) -> DetailNetwork:
    return DetailNetwork(vae.config.block_out_channels[:LEVELS], shape.detail_width, shape.detail_blocks)
