"""Tiny pretrained LMs with random weights, and plain scoring as the oracle. Importing this skips without the extra."""

from itertools import chain, count

import numpy as np
import pytest

from tests import talk

torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
torch.set_num_threads(1)

_LLAMA = {"intermediate_size": 32, "num_key_value_heads": 1}
ARCHITECTURES = {
    "llama": _LLAMA,
    "gpt2": {"n_positions": 128},
    "mistral": _LLAMA | {"sliding_window": 48},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "window_size": 48},
    "bloom": {},
    "mpt": {},
    "mamba": {},
    "bert": {"intermediate_size": 32},
}


def save_tiny(folder, architecture="llama", **settings):
    import tokenizers

    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator([" " + " ".join(talk.WORDS)], 420, 1, show_progress=False, special_tokens=["<s>"])
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=bpe._tokenizer, bos_token="<s>")
    tokenizer.save_pretrained(folder)
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    settings = sizes | {"initializer_range": 0.4, "bos_token_id": 0, "eos_token_id": 0} | settings
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(architecture, **settings | ARCHITECTURES[architecture])
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


def plain_costs(lm, prompt, words):
    """Of each word of one sentence, given as tokens, in one ordinary pass."""
    ids, places = torch.tensor([*prompt, *chain(*words)]), count(len(prompt))
    with torch.no_grad():
        scores = lm.network.model(ids[None], use_cache=False).logits[0].log_softmax(1)
    return np.array([-sum(scores[next(places) - 1, token].item() for token in word) for word in words])
