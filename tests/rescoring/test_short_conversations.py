"""Short conversations are scored in one timeline, and must not hear each other there."""

from dataclasses import replace

import pytest

from rescorer.lm import state
from rescorer.rescoring import conversations
from tests import talk


@pytest.mark.parametrize("context", ["whole", "past", "none"])
def test_joined_conversations_score_as_they_do_alone(context, tmp_path, monkeypatch):
    rows = talk.utterances(9, 12, 5, speakers=2)
    rows += [replace(row, conversation="three", key=f"x{row.key}") for row in talk.utterances(8, 1, 12, speakers=3)]
    lists, made = talk.write_lists(tmp_path / "in", rows), []
    monkeypatch.setattr(conversations, "_JOINED", 25)
    monkeypatch.setattr(conversations, "ConversationState", lambda *a: made.append(a) or state.ConversationState(*a))
    talk.rescore(talk.model(), rows, lists, tmp_path / "joined", context=context)
    assert 1 < len(made) < 6
    monkeypatch.setattr(state, "_SHORT", 0)
    talk.rescore(talk.model(), rows, lists, tmp_path / "alone", context=context)
    joined = talk.graph_costs(tmp_path / "joined")
    for key, expected in talk.graph_costs(tmp_path / "alone").items():
        assert joined[key] == pytest.approx(expected, abs=2e-3)
