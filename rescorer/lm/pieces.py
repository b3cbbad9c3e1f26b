"""Subword units, by sentencepiece."""

import io
from collections.abc import Callable

import sentencepiece

from rescorer.conversation.punctuation import strip_punctuation
from rescorer.errors import InputError
from rescorer.lm.tokeniser import Tokeniser
from rescorer.text import Text


def train_pieces(text: Text, size: int) -> bytes:
    """A sentencepiece model that folds letter case. A small text may give fewer pieces than asked for."""
    model = io.BytesIO()
    lines = (" ".join(strip_punctuation(word) for word in row).encode(errors="replace") for row in text)
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines, model_writer=model, vocab_size=size, hard_vocab_limit=False,
            normalization_rule_name="nmt_nfkc_cf", num_threads=1, minloglevel=2,
        )  # fmt: skip
    except RuntimeError as error:
        raise InputError(
            f"cannot make {size} pieces of this text ({str(error).rpartition('] ')[2]}); ask for more"
        ) from None
    return model.getvalue()


def _processor(model: bytes) -> sentencepiece.SentencePieceProcessor:
    try:
        processor = sentencepiece.SentencePieceProcessor()
        processor.LoadFromSerializedProto(model)
        processor.id_to_piece(list(range(len(processor))))
    except (RuntimeError, UnicodeDecodeError):
        raise InputError("the pieces are not a sentencepiece model; give its .model file, or a size") from None
    return processor


def inventory(model: bytes) -> list[str]:
    processor = _processor(model)
    return [processor.id_to_piece(i) for i in range(len(processor)) if not processor.is_control(i)]


def splitter(model: bytes) -> Callable[[str], list[str]]:
    """Splits a word, without its punctuation and in the one letter case that the pieces may have."""
    processor = _processor(model)
    letters = "".join(piece for piece in inventory(model) if not piece.startswith("<"))
    fold = str.lower if letters == letters.lower() else str.upper if letters == letters.upper() else str
    return lambda word: processor.id_to_piece(processor.encode(fold(strip_punctuation(word)).encode(errors="replace")))


def in_pieces(text: Text, model: bytes) -> Text:
    pieces, split = inventory(model), splitter(model)
    index = {piece: i for i, piece in enumerate(pieces)}
    return Text(pieces, *Tokeniser(lambda word: [index[piece] for piece in split(word)]).of_text(text))
