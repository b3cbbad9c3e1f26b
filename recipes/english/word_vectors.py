"""A vector for each word, from the input embeddings of a pretrained LM."""

import numpy as np
from transformers import AutoModelForCausalLM, AutoTokenizer

SIZE = 192


def word_vectors(words: list[str], name: str) -> np.ndarray:
    """The mean of each word's token embeddings, on their first principal axes and at length 1."""
    tokenizer = AutoTokenizer.from_pretrained(name)
    table = AutoModelForCausalLM.from_pretrained(name).get_input_embeddings().weight.detach().float().numpy()
    written = [" I" + word[1:] if word == "i" or word.startswith("i'") else " " + word for word in words]
    vectors = np.stack([table[ids].mean(axis=0) for ids in tokenizer(written, add_special_tokens=False).input_ids])
    vectors -= vectors.mean(axis=0)
    vectors = vectors @ np.linalg.svd(vectors, full_matrices=False)[2][:SIZE].T
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
