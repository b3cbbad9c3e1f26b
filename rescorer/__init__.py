"""Conversation-aware rescoring of speech recognition lattices and n-best lists. docs/api.md has the manual."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rescorer.conversation.corpus import Corpus as Corpus
    from rescorer.conversation.corpus import Utterance as Utterance
    from rescorer.errors import InputError as InputError
    from rescorer.formats.corpora import read_corpus as read_corpus
    from rescorer.formats.decodes import open_decode as open_decode
    from rescorer.formats.language_models import read_lm as read_lm
    from rescorer.formats.model_dir import load_model as load_model
    from rescorer.formats.model_dir import save_model as save_model
    from rescorer.formats.symbols import read_symbols as read_symbols
    from rescorer.model.model import Model as Model
    from rescorer.model.perplexity import perplexity as perplexity
    from rescorer.model.training import Options as Options
    from rescorer.model.training import train as train
    from rescorer.rescoring.session import Hypothesis as Hypothesis
    from rescorer.rescoring.session import Ranked as Ranked
    from rescorer.rescoring.session import Session as Session
    from rescorer.rescoring.tuning import tune as tune
    from rescorer.rescoring.whole_decode import rescore as rescore
    from rescorer.terms.base import Term as Term
    from rescorer.terms.context_text import ContextText as ContextText
    from rescorer.terms.hotwords import Hotwords as Hotwords
    from rescorer.terms.pretrained import PretrainedLm as PretrainedLm
    from rescorer.transcripts.making import transcript as transcript

# Each name is imported when it is first used, so that `rescorer --help` loads neither numpy nor numba.
_HOMES = {
    "conversation.corpus": ("Corpus", "Utterance"),
    "errors": ("InputError",),
    "formats.corpora": ("read_corpus",),
    "formats.decodes": ("open_decode",),
    "formats.language_models": ("read_lm",),
    "formats.model_dir": ("load_model", "save_model"),
    "formats.symbols": ("read_symbols",),
    "model.perplexity": ("perplexity",),
    "model.model": ("Model",),
    "model.training": ("Options", "train"),
    "rescoring.whole_decode": ("rescore",),
    "rescoring.session": ("Hypothesis", "Ranked", "Session"),
    "rescoring.tuning": ("tune",),
    "terms.base": ("Term",),
    "terms.context_text": ("ContextText",),
    "terms.hotwords": ("Hotwords",),
    "terms.pretrained": ("PretrainedLm",),
    "transcripts.making": ("transcript",),
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'rescorer' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"rescorer.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
