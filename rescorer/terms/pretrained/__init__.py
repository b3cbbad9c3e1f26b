"""A pretrained causal LM. Only `loading` and `network` import torch, and they are imported when it is first used."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from rescorer.errors import InputError

if TYPE_CHECKING:
    from pathlib import Path

    from rescorer.terms.pretrained.network import Network


@dataclass(frozen=True)
class PretrainedLm:
    """Any causal LM that transformers loads. Runs and sessions may share one."""

    name: "str | Path"  # on the Hugging Face Hub, or a directory
    device: str | None = None  # cpu or cuda; by default CUDA where there is one

    @cached_property
    def network(self) -> "Network":
        try:
            from rescorer.terms.pretrained.loading import load
        except ImportError as error:
            raise InputError(f"a pretrained LM needs {error.name}; pip install 'rescorer[pretrained]'") from None
        return load(str(self.name), self.device)
