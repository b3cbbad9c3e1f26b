"""Loading a pretrained LM, without running any code that comes with it."""

import json
import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils import cached_file

from rescorer.errors import InputError
from rescorer.terms.pretrained.network import Network

log = logging.getLogger(__name__)

# OpenMP's threads do not survive a fork, and --jobs already gives each core a process.
os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def load(name: str, device: str | None) -> Network:
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    if device and device not in devices:
        raise InputError(f"torch finds no device {device} here; give --device {' or '.join(devices)}")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # or transformers asks the Hub to convert a pickle
    transformers.logging.disable_progress_bar()
    try:
        try:
            model, tokenizer = _read(name, local_files_only=True)
        except OSError:
            if os.path.exists(name):
                raise
            log.info("fetching %s", name)
            model, tokenizer = _read(name, local_files_only=False)
    except Exception as error:  # transformers, tokenizers and safetensors share no narrower class
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        raise InputError(
            f"cannot load the pretrained LM {name} ({reason}); give the name or directory of a causal LM that has "
            "safetensors weights and needs no code of its own"
        ) from None
    network = Network(model.to(device or devices[-1]).eval(), tokenizer)
    if not network.is_causal():
        raise InputError(f"{name} looks at later words, so it is no causal LM; give one such as GPT-2 or Llama")
    if not network.takes_trees:
        log.warning("%s cannot score a tree of hypotheses at once, so each is scored alone, which is slow", name)
    return network


def _read(name: str, local_files_only: bool) -> tuple[Any, Any]:
    options: dict[str, Any] = {"trust_remote_code": False, "local_files_only": local_files_only}
    config = transformers.AutoConfig.from_pretrained(name, **options)
    config._attn_implementation = None  # it may name a kernel to download
    _refuse_pickles(name, config, local_files_only)
    loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
        name, config=config, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **options
    )
    model, found = loaded
    if found["missing_keys"]:
        raise ValueError(f"it lacks the weights {min(found['missing_keys'])}")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, split_special_tokens=True, **options)
    if not tokenizer.encode("a", add_special_tokens=False):
        raise OSError("it has no tokenizer")
    return model, tokenizer


def _refuse_pickles(name: str, config: Any, local_files_only: bool) -> None:
    """`use_safetensors` does not cover files that the configuration or an index of shards names."""
    files = [getattr(config, "transformers_weights", None) or "model.safetensors"]
    with suppress(OSError):  # most models have no index
        index = cached_file(name, "model.safetensors.index.json", local_files_only=local_files_only)
        files += json.loads(Path(str(index)).read_bytes())["weight_map"].values()
    if others := [file for file in files if not file.endswith(".safetensors")]:
        raise ValueError(f"{others[0]} is no safetensors file")
