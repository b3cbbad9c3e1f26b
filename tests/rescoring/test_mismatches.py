"""Untuned defaults on generated decodes that the model does not match. `tools/accuracy` does this on real ones."""

import random
from dataclasses import replace

import pytest

import rescorer
from rescorer import Corpus, Options
from tests import talk

ROWS = talk.utterances(15, 4, 100)
INPUT_ERRORS = talk.errors({row.key: talk.nbest(row)[0][0] for row in ROWS}, ROWS)


def errors(model, rows, folder, **options):
    source = talk.write_lists(folder / "in", ROWS)
    return [
        talk.errors(talk.rescore(model, rows, source, folder / c, context=c, **options), ROWS)
        for c in ("none", "whole")
    ]


@pytest.mark.parametrize(
    "change",
    [
        lambda number, row: replace(row, speaker=f"s{random.Random(number).randrange(3)}"),
        lambda number, row: replace(row, speaker=""),
        lambda number, row: replace(row, conversation=f"call{number // 10}"),
        lambda number, row: replace(row, start=None, end=None),
    ],
    ids=["wrong speakers", "no speakers", "short calls", "no times"],
)
def test_poor_knowledge_of_who_and_when_does_no_harm(change, tmp_path):
    none, whole = errors(talk.model(), [change(*each) for each in enumerate(ROWS)], tmp_path)
    assert whole <= min(none, INPUT_ERRORS)


def test_interpolation_damps_the_reward_for_a_word_that_our_text_spells_otherwise(tmp_path):
    def respelled(seed, conversations):
        rng, rows = random.Random(0), talk.utterances(seed, conversations, 30)
        return Corpus.from_utterances(
            replace(row, words=["soh" if word == "so" and rng.random() < 0.995 else word for word in row.words])
            for row in rows
        )

    model = rescorer.train(respelled(1, 60), respelled(2, 12), Options(without=("embedding",)))
    assert "so" in model.vocabulary.index
    none, whole = errors(model, ROWS, tmp_path)
    assert whole <= min(none, INPUT_ERRORS)

    def surplus(interpolation):
        weights = talk.weights(base=0.05, conversation=0.5, floor=interpolation)
        errors(talk.with_weights(model, weights), ROWS, folder := tmp_path / str(interpolation))
        return (folder / "whole/best.txt").read_text().split().count("so") - sum(row.words.count("so") for row in ROWS)

    assert surplus(0.5) < 0.8 * surplus(0)
