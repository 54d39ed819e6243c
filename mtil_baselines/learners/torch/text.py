"""The pretrained text encoder: where its weights come from, and the features that it gives a sentence's tokens."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from mtil_baselines import extras
from mtil_baselines.learners.torch import torch

REPOSITORY, REVISION = "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
_LAYER = 2  # in later ones, a word's features depend more on the wording around it


@dataclass(frozen=True)
class MiniLM:
    """The first layers of a small pretrained text encoder. It needs the `language` extra.

    Attributes:
        folder: A model's, as the Hugging Face hub has it. The default is sentence-transformers/all-MiniLM-L6-v2,
            which is fetched once from there.
    """

    folder: str | None = None

    def __post_init__(self) -> None:
        if self.folder is not None:
            object.__setattr__(self, "folder", str(self.folder))
            if not Path(self.folder).is_dir():
                raise FileNotFoundError(f"the text encoder {self.folder} is no folder")

    def __call__(self, sentence: str) -> np.ndarray:
        """A row for each token. An OSError if the model cannot be fetched."""
        tokenizer, model = _loaded(self.folder)
        with torch.no_grad():
            outputs = model(**tokenizer(sentence, truncation=True, return_tensors="pt"), output_hidden_states=True)
        return outputs.hidden_states[_LAYER][0, 1:-1].numpy()  # without the marks of its start and end


@cache
def _loaded(folder: str | None) -> tuple[Any, Any]:
    extras.require("language", "the text encoder")
    from transformers import AutoModel, AutoTokenizer, logging

    logging.disable_progress_bar()
    source = folder or REPOSITORY
    options: dict[str, Any] = {"revision": REVISION, "trust_remote_code": False}
    try:
        tokenizer = AutoTokenizer.from_pretrained(source, **options)
        return tokenizer, AutoModel.from_pretrained(source, use_safetensors=True, **options)
    except OSError as error:
        raise OSError(
            f"cannot load the text encoder {source}. Download it elsewhere, and give the baseline "
            f"text_encoder=MiniLM(FOLDER). {str(error).splitlines()[0]}"
        ) from error
