"""Finding a Whisper model that CTranslate2 can load."""

import hashlib
import json
import logging
import os
from importlib.util import find_spec
from pathlib import Path

from faster_whisper import available_models, download_model
from huggingface_hub import hf_hub_download

from rescorer.errors import InputError
from rescorer.formats.files import staged

log = logging.getLogger("rescorer.whisper")


def model_directory(name: str) -> str:
    """For a faster-whisper name, repository or directory, or a transformers checkpoint, which is converted once."""
    try:
        if Path(name).is_dir():
            config = Path(name, "config.json").resolve()
        elif name in available_models():
            return download_model(name)
        else:
            config = Path(hf_hub_download(name, "config.json"))
        if "model_type" in json.loads(config.read_bytes()):
            return str(_converted(name, config))
        return name if Path(name).is_dir() else download_model(name)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            f"--whisper {name}: cannot be loaded ({str(error).strip().splitlines()[0]}); "
            "give a name such as small or openai/whisper-tiny, or a model's directory"
        ) from None


def _converted(name: str, config: Path) -> Path:
    # A hub's revision is part of the path. A directory may have been trained again.
    stamps = sorted((file.name, file.stat().st_mtime_ns) for file in Path(name).glob("*.*"))
    digest = hashlib.sha256(repr((str(config), stamps)).encode()).hexdigest()[:16]
    path = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rescorer/whisper", digest)
    if path.is_dir():
        return path
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(f"--whisper {name}: converting it needs transformers; pip install 'rescorer[pretrained]'")
    from ctranslate2.converters import TransformersConverter
    from transformers import AutoFeatureExtractor, AutoTokenizer

    log.info("converting %s, once, to %s", name, path)
    with staged(path) as scratch:
        TransformersConverter(name).convert(str(scratch))
        AutoTokenizer.from_pretrained(name).backend_tokenizer.save(str(scratch / "tokenizer.json"))
        AutoFeatureExtractor.from_pretrained(name).save_pretrained(scratch)
    return path
