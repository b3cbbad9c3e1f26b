import numpy as np

from rescorer.lm import neural_training
from rescorer.lm.training_text import TrainingText
from tests import talk


def test_a_large_corpus_is_sampled_in_batches_of_bounded_size(monkeypatch):
    model, corpus, random = talk.model("base"), talk.corpus(1, 30, 30), np.random.default_rng(0)
    base, taken, take = model.mixture.base, [], TrainingText.take
    text = TrainingText(model.schedule(corpus), model.tokens(corpus.transcripts), base.eos)
    monkeypatch.setattr(neural_training, "EPOCH_TOKENS", 500)
    monkeypatch.setattr(neural_training, "BATCH_TOKENS", 32)
    monkeypatch.setattr(TrainingText, "take", lambda *given: taken.append(given[1]) or take(*given))
    neural_training.train_neural_lm(neural_training.untrained(text, base, 0, random), text, base, 2, random)
    *batches, for_the_normaliser = (text.sizes[utterances].sum() for utterances in taken)
    assert max(batches) < 32 + text.sizes.max()
    assert 950 < sum(batches) < 1050 and for_the_normaliser < text.sizes.sum() / 3
