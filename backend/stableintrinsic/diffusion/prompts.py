"""Prompts, encoded once, so that the text encoder need be neither kept nor saved."""

from collections.abc import Sequence
from pathlib import Path

import torch
from diffusers import ConfigMixin, ModelMixin
from diffusers.configuration_utils import register_to_config
from transformers import CLIPTextModel, CLIPTokenizer

from .parts import load_part


class Prompts(ModelMixin, ConfigMixin):
    @register_to_config
    def __init__(self, texts: Sequence[str] = ("",), tokens: int = 77, width: int = 1024) -> None:
        """Random at first, which tells the tasks apart as well as words do for a UNet that is new too."""
        super().__init__()
        self.embeddings = torch.nn.Parameter(torch.randn(len(texts), tokens, width), requires_grad=False)

    @classmethod
    @torch.no_grad()
    def encoded(cls, folder: Path, texts: Sequence[str], padded: bool = True) -> "Prompts":
        """By the text encoder of the pipeline in `folder`."""
        if not any((folder / "tokenizer" / name).exists() for name in ("vocab.json", "tokenizer.json")):
            raise ValueError("its tokenizer has no vocab.json")  # transformers would make a blank one
        tokenizer = CLIPTokenizer.from_pretrained(folder / "tokenizer", local_files_only=True)
        padding = {"padding": "max_length", "max_length": 77} if padded else {}
        words = tokenizer(list(texts), return_tensors="pt", **padding)
        embeddings = load_part(CLIPTextModel, folder / "text_encoder").float()(words.input_ids)[0]
        prompts = cls(list(texts), *embeddings.shape[1:])
        prompts.embeddings.copy_(embeddings)
        return prompts
