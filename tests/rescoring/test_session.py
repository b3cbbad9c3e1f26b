import json
import random
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest

from rescorer import Hypothesis, InputError, PretrainedLm, Session, load_model
from tests import talk


def in_end_order(rows):
    return sorted(rows, key=lambda row: row.end)


def follow(session, rows):
    """Each utterance's new graph costs."""
    costs = {}
    for row in rows:
        hypotheses = [Hypothesis(text, acoustic_cost=cost) for text, cost in talk.nbest(row)]
        ranked = session.rescore(hypotheses, row.speaker, row.start, row.end, row.act)
        session.commit()
        assert [each.total for each in ranked] == sorted(each.total for each in ranked)
        assert all(hypotheses[each.index].text == each.text for each in ranked)
        costs[row.key] = {each.text: each.cost for each in ranked}
    return costs


@pytest.mark.parametrize(
    "options",
    [
        {"kind": "full"},
        {"kind": "full", "tau": 60, "acts": "labels", "without": ("embedding",)},
        {"kind": "i3", "tau": 50},
        {"kind": "base"},
    ],
    ids=str,
)
def test_scores_equal_past_context_also_after_forgetting_and_restoring(options, tmp_path):
    dev, rows = talk.utterances(8), in_end_order(talk.utterances(9, 1, 200, speakers=5))
    model, _ = talk.tune(talk.model(**options), dev, talk.write_lists(tmp_path / "dev", dev), contexts=["past"])
    talk.rescore(model, rows, talk.write_lists(tmp_path / "in", rows), tmp_path / "out", context="past")
    first, second = Session(model), Session(model)
    costs = follow(first, rows[:150])
    first.save(tmp_path / "state")
    second.restore(tmp_path / "state")
    costs |= follow(second, rows[150:])
    for key, expected in talk.graph_costs(tmp_path / "out").items():
        assert costs[key] == pytest.approx(expected, abs=2e-3)


def test_only_a_commit_is_remembered():
    session, list_ = Session(talk.model()), [Hypothesis("the bane"), Hypothesis("the silo")]
    follow(session, in_end_order(talk.utterances(9, 1, 10)))
    before = session.rescore(list_, "s0")
    session.rescore([Hypothesis("so bane bane bane")], "newcomer")
    assert session.rescore(list_, "s0") == before
    session.rescore([Hypothesis("the bane the bane")], "newcomer")
    session.commit()
    gains = {
        old.text: old.cost - new.cost for old in before for new in session.rescore(list_, "s0") if new.text == old.text
    }
    assert gains["the bane"] > gains["the silo"] + 0.1


def test_what_is_remembered_stays_bounded(tmp_path):
    session, rows, sizes = Session(talk.model("i3", tau=50)), in_end_order(talk.utterances(9, 1, 900)), []
    for first in range(0, 900, 150):
        follow(session, rows[first : first + 150])
        session.save(tmp_path / "state")
        sizes.append((tmp_path / "state" / "caches.trigram.npy").stat().st_size)
    assert max(sizes) < 2.5 * sizes[0]


def test_empty_lists_and_empty_hypotheses():
    session = Session(talk.model())
    assert session.rescore([], "s0") == []
    session.commit()
    assert [each.text for each in session.rescore([Hypothesis("so", cost=float("inf")), Hypothesis("")], "s1")] == [
        "",
        "so",
    ]
    session.commit()


def test_misuse_is_explained(tmp_path):
    session = Session(talk.model())
    with pytest.raises(InputError, match="nothing to commit"):
        session.commit()
    with pytest.raises(InputError, match="not a number"):
        session.rescore([Hypothesis("so", cost=float("nan"))], "s0")
    with pytest.raises(InputError, match="cannot last"):
        session.rescore([Hypothesis("so")], "s0", 2.0, 1.0)
    with pytest.raises(InputError, match="further cost 'rnn'"):
        Session(talk.with_weights(talk.model(), extra={"rnn": 1.0})).rescore([Hypothesis("so")], "s0")
    session.save(tmp_path / "state")
    with pytest.raises(InputError, match="another model"):
        Session(talk.model("base")).restore(tmp_path / "state")


def test_a_damaged_state_is_refused_or_harmless(tmp_path):
    session, rows, rng = Session(talk.model()), in_end_order(talk.utterances(9, 1, 12)), random.Random(0)
    follow(session, rows[:10])
    session.save(tmp_path / "state")
    refused = 0
    for trial in range(60):
        copy = shutil.copytree(tmp_path / "state", tmp_path / str(trial))
        file = rng.choice(sorted(copy.iterdir()))
        data = bytearray(file.read_bytes())
        data[rng.randrange(len(data))] = rng.randrange(256)
        file.write_bytes(data)
        try:
            session.restore(copy)
        except InputError:
            refused += 1
        else:
            assert len(follow(session, [replace(rows[-1], speaker="s0")])) == 1
    assert refused > 20


def test_overlapping_utterances_are_committed_by_name():
    def probe(session):
        return session.rescore([Hypothesis("the bane"), Hypothesis("the silo")], "bob", 9.0, 10.0)

    ann, bob = ([Hypothesis("a silo")], "ann", 0.0, 5.0), ([Hypothesis("a bane")], "bob", 1.0, 2.0)
    in_turn, interleaved = Session(talk.model()), Session(talk.model())
    for utterance in (bob, ann):
        in_turn.rescore(*utterance)
        in_turn.commit()
    interleaved.rescore([Hypothesis("so")], "ann", 0.0, 0.5, utterance="a")
    interleaved.rescore(*bob, utterance="b")
    interleaved.rescore([Hypothesis("a kumi")], *ann[1:], utterance="a")
    interleaved.commit("b")
    interleaved.commit("a", text="a silo")
    assert probe(interleaved) == probe(in_turn) != probe(Session(talk.model()))
    with pytest.raises(InputError, match="no utterance 'a'"):
        interleaved.commit("a")


def test_total_costs_get_the_weights_of_such_lists(tmp_path):
    """Even from a model that was tuned on acoustic costs, and at a scale that takes evidence to find."""
    dev, rows = talk.utterances(8), in_end_order(talk.utterances(9, 1, 90))
    model, _ = talk.tune(talk.model("base"), dev, talk.write_lists(tmp_path / "dev", dev), contexts=["past"])
    lists = {row.key: [(text, 9000 + 100 * cost) for text, cost in talk.nbest(row)] for row in rows}
    (tmp_path / "in.json").write_text(json.dumps({key: [[t, -c] for t, c in each] for key, each in lists.items()}))
    best, session = (
        talk.rescore(model, rows, tmp_path / "in.json", tmp_path / "out.json", context="past"),
        Session(model),
    )
    for place, row in enumerate(rows):
        if place == 70:
            session.save(tmp_path / "state")
            (session := Session(model)).restore(tmp_path / "state")
        ranked = session.rescore([Hypothesis(*each) for each in lists[row.key]], row.speaker)
        session.commit()
        assert place < 32 or ranked[0].text == best[row.key]


def test_a_session_that_release_0_1_saved_goes_on(tmp_path):
    """The archive holds these three turns. Never make it again."""
    for name in ("formats/models_format1.tar.xz", "rescoring/session_format1.tar.xz"):
        with tarfile.open(Path(__file__).parents[1] / name) as archive:
            archive.extractall(tmp_path, filter="data")
    model = load_model(tmp_path / "full")
    restored, replayed, fresh = Session(model), Session(model), Session(model)
    restored.restore(tmp_path / "session")
    turns = [("ann", "well the kumi is a silo"), ("bob", "yeah that kumi"), ("ann", "so the kumi and the kumi")]
    for place, (speaker, text) in enumerate(turns):
        replayed.rescore([Hypothesis(text, acoustic_cost=5.0)], speaker, 2.0 * place, 2.0 * place + 1.5)
        replayed.commit()
    asked = [Hypothesis("the kumi", acoustic_cost=5.0)], "bob", 6.0, 7.0
    restored, replayed, fresh = (session.rescore(*asked)[0].cost for session in (restored, replayed, fresh))
    assert restored == pytest.approx(replayed, abs=1e-4) and restored < fresh - 0.1


def test_a_pretrained_lm_gives_the_costs_of_past_context_also_after_restoring(tmp_path):
    from tests.pretrained_lms import save_tiny

    lm, rows = PretrainedLm(save_tiny(tmp_path / "lm")), in_end_order(talk.utterances(9, 1, 24))
    model = talk.with_weights(talk.model("base"), base=0.3)
    source = talk.write_lists(tmp_path / "in", rows)
    talk.rescore(model, rows, source, tmp_path / "out", context="past", pretrained_lm=lm)
    first, second = (Session(model, pretrained_lm=lm) for _ in range(2))
    costs = follow(first, rows[:12])
    first.save(tmp_path / "state")
    second.restore(tmp_path / "state")
    costs |= follow(second, rows[12:])
    assert costs != follow(Session(model), rows)
    for key, expected in talk.graph_costs(tmp_path / "out").items():
        assert costs[key] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("saves", [False, True])
def test_a_third_speaker_who_comes_late_finds_the_influence_of_the_first_two(saves, tmp_path):
    rows = in_end_order(talk.utterances(9, 1, 170, speakers=3))
    rows = [replace(row, speaker="s0") if row.speaker == "s2" and i < 150 else row for i, row in enumerate(rows)]
    assert len({row.speaker for row in rows[:150]}) == 2 and len({row.speaker for row in rows}) == 3
    model = talk.model()
    model = replace(model, mixture=replace(model.mixture, influence=pliant(model.mixture.influence)))
    talk.rescore(model, rows, talk.write_lists(tmp_path / "in", rows), tmp_path / "out", context="past")
    session = Session(model)
    costs = follow(session, rows[:100])
    if saves:
        session.save(tmp_path / "state")
        session.restore(tmp_path / "state")
    costs |= follow(session, rows[100:])
    for key, expected in talk.graph_costs(tmp_path / "out").items():
        assert costs[key] == pytest.approx(expected, abs=2e-3)


def pliant(influence):
    return replace(influence, weightings={"past": replace(influence.weightings["past"], strength=5.0)})
