"""The paper's judge: a vision-language model, tuned with LoRA, that is shown one marked pair at a time."""

import torch
from peft import LoraConfig, inject_adapter_in_model
from PIL import Image
from torch import Tensor, nn
from transformers import AutoModelForImageTextToText, AutoProcessor

from ..images import to_integers
from .judge import Asked, JudgeConfig, LearnedJudge
from .modalities import Modality
from .pairs import MARKED_PX, marked
from .pictures import Picture


class LanguageJudge(LearnedJudge):
    def __init__(self, config: JudgeConfig, trust_remote_code: bool = False) -> None:
        consent = {"trust_remote_code": trust_remote_code}  # left unsaid, transformers would ask
        model = AutoModelForImageTextToText.from_pretrained(config.base, dtype=torch.float32, **consent)
        inject_adapter_in_model(
            LoraConfig(r=config.rank, lora_alpha=2 * config.rank, target_modules="all-linear"), model
        )
        super().__init__(config, model.eval())
        self.adapters = nn.ParameterList(value for value in model.parameters() if value.requires_grad)
        self.processor = AutoProcessor.from_pretrained(config.base, **consent, **config.processor)

    def forward(self, picture: Picture, asked: Asked) -> Tensor:
        image = picture.image(MARKED_PX)
        return torch.stack(
            [self._odds(marked(image, pair), modality) for modality, pairs in asked for pair in pairs]
        )

    def _odds(self, image: Tensor, modality: Modality) -> Tensor:
        """Only the two possible first words compete, so there is always an answer."""
        turn = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": modality.question}]}
        prompt = self.processor.apply_chat_template([turn], add_generation_prompt=True)
        inputs = self.processor(
            text=[prompt], images=[[Image.fromarray(to_integers(image))]], return_tensors="pt"
        )
        logits = self.frozen(**inputs.to(self.frozen.device), use_cache=False).logits[0, -1].float()
        space = "" if prompt[-1].isspace() else " "
        false, true = (
            self.processor.tokenizer.encode(space + word, add_special_tokens=False)[0]
            for word in modality.words
        )
        return logits[true] - logits[false]
