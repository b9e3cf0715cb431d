"""The paper's own judge. It is a program as well as weights, so loading it takes consent."""

import re
from pathlib import Path

import torch
from torch import Tensor

from ..colour import imagenet_normalised
from ..errors import UserError
from .judge import UNSURE
from .modalities import JUDGED, MODALITIES, Modality
from .pairs import MARKED_PX, marked
from .pictures import Picture

REPOSITORY = "adirik/InternVL2_5-4B-Intrinsic-Judge"
_KNOWN = [MODALITIES[name].question for name in JUDGED[:4]]


class InternVlJudge:
    def __init__(self, source: str, device: str, trust_remote_code: bool) -> None:
        if not trust_remote_code:
            raise UserError(
                f"The judge {source} is a download of about 8 GB under InternVL's licence, and runs Python "
                "code from its repository on this computer. To allow that, add --trust-remote-code."
            )
        from transformers import AutoModel, AutoTokenizer

        dtype = torch.float32 if device == "cpu" else torch.bfloat16
        changed = max((file.stat().st_mtime_ns for file in Path(source).glob("*.safetensors")), default="")
        self.name = f"{source} {changed}".strip()
        self.tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=True)
        self.model = AutoModel.from_pretrained(source, dtype=dtype, trust_remote_code=True).to(device).eval()

    @torch.no_grad()
    def answers(self, picture: Picture, modality: Modality, pairs: Tensor) -> Tensor:
        if modality.question not in _KNOWN:
            return torch.full((len(pairs),), UNSURE)
        image, words, found = picture.image(MARKED_PX), [word.lower() for word in modality.words], []
        for pair in pairs:
            pixels = imagenet_normalised(marked(image, pair)).to(self.model.device, self.model.dtype)
            settings = {"max_new_tokens": 32, "do_sample": False}
            reply = self.model.chat(self.tokenizer, pixels, f"<image>\n{modality.question}", settings)
            said = re.search(rf"\b({'|'.join(words)})\b", reply.lower())
            found.append(words.index(said[1]) if said else UNSURE)
        return torch.tensor(found)
