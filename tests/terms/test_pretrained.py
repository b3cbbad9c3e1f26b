import json
import random

import pytest

from rescorer import InputError, PretrainedLm
from rescorer.terms.pretrained.prompt import HEADING, Prompt, said
from rescorer.terms.pretrained.token_tree import Contest, flat
from tests import talk
from tests.pretrained_lms import plain_costs, save_tiny, torch, transformers

EXACT = 10_000  # as the memory: hypotheses never count as alike again


def contests(lm, lists):
    prompt, found = Prompt(lm), []
    for speaker, texts in lists:
        found.append(Contest(prompt.opening(speaker), [said(lm, text.split()) for text in texts]))
        prompt.add(speaker, texts[0])
    return found


def assert_plain(lm, asked, memory=EXACT):
    for contest, costs in zip(asked, lm.network.costs(asked, lm.network.new_trunk(), memory), strict=True):
        expected = [plain_costs(lm, contest.prompt, each) for each in contest.hypotheses]
        for found, plain in zip(costs, expected, strict=True):
            assert found[found != 0] == pytest.approx(plain[found != 0], abs=3e-3)
            assert found.sum() - costs[0].sum() == pytest.approx(plain.sum() - expected[0].sum(), abs=3e-3)


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mistral", "gpt_neo", "bloom", "mpt", "mamba"])
def test_costs_are_those_of_plain_scoring(tmp_path, architecture):
    lm, rng = PretrainedLm(save_tiny(tmp_path, architecture)), random.Random(0)
    rows = range(4 if architecture == "mamba" else 40)
    lists = [
        (rng.randrange(3), [" ".join(rng.choices(talk.COMMON[:3], k=rng.randrange(4))) for _ in "abc"]) for _ in rows
    ]
    if architecture in ("mistral", "gpt_neo"):  # their window leaves no room for the heading
        asked = [
            Contest((5, *range(9, 9 + i)), [said(lm, text.split()) for text in texts])
            for i, (_, texts) in enumerate(lists)
        ]
    else:
        asked = contests(lm, lists)
    assert lm.network.takes_trees == (architecture not in ("bloom", "mpt", "mamba"))
    assert_plain(lm, asked + asked[::-7])


@pytest.mark.parametrize("name", ["HuggingFaceTB/SmolLM2-135M", "distilbert/distilgpt2"])
def test_real_models(name):
    try:
        transformers.utils.cached_file(name, "model.safetensors", local_files_only=True)
    except OSError:
        pytest.skip(f"{name} is not downloaded")
    lm = PretrainedLm(name)
    asked = contests(lm, [(0, ["Is it a nice beach?", "Is it an ice beach?"]), (1, ["Yes, café.", "Yes", ""])])
    assert lm.network.takes_trees
    assert_plain(lm, asked)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, local_files_only=True)
    text = f"{HEADING}A: is it a nice beach\nB: yes café\n"
    assert [*asked[1].prompt, *flat(asked[1].hypotheses[0])] == [tokenizer.bos_token_id, *tokenizer.encode(text)]
    assert tokenizer.eos_token_id not in flat(said(lm, [tokenizer.eos_token]))


def test_scoring_stops_once_hypotheses_are_alike_again():
    def steps(*lines):
        found = Contest((), [tuple((token,) for token in line) for line in lines]).steps(2)
        return [[step for word in path for step in word] for path in found]

    one, other = steps((1, 2, 3, 4, 5, 6), (1, 9, 3, 4, 5, 6))
    assert one == [((1,), 2), ((1, 2), 3), ((1, 2, 3), 4)]
    assert other == [((1,), 9), ((1, 9), 3), ((1, 9, 3), 4)]
    once, twice = steps((1, 2, 7), (1, 2, 1, 2, 7))
    assert [token for _, token in once] == [7] and [token for _, token in twice] == [1, 2, 7]


def test_short_conversations_share_a_pass(tmp_path):
    lm, passes = PretrainedLm(save_tiny(tmp_path)), []
    asked = [each for word in talk.WORDS[:6] for each in contests(lm, [(0, [word, "so it"]), (1, ["we is", word])])]
    assert_plain(lm, asked)
    lm.network.model.register_forward_hook(lambda *_: passes.append(1))
    assert len(list(lm.network.costs(asked, lm.network.new_trunk()))) == 12 and len(passes) == 1


def test_a_prompt_or_hypothesis_past_the_models_length(tmp_path):
    lm, long = PretrainedLm(save_tiny(tmp_path, "gpt2")), " ".join(talk.WORDS * 3)
    asked = contests(lm, [(0, [f"{long} we", f"{long} it so"]), (1, ["we", "it"])])
    first, _ = lm.network.costs(asked, lm.network.new_trunk())
    first = [costs.sum() for costs in first]
    assert len(flat(asked[0].hypotheses[0])) > lm.network.length == 128 > len(asked[1].prompt)
    assert 0 < abs(first[0] - first[1]) < 30 < first[0]
    assert_plain(lm, asked[1:])


def test_a_prompt_is_restored_from_its_turns(tmp_path):
    lm = PretrainedLm(save_tiny(tmp_path, "gpt2"))
    prompt = Prompt(lm)
    for row in talk.utterances(0, 1, 30):
        prompt.add(int(row.speaker[1]), " ".join(row.words))
        restored = Prompt(lm)
        for turn in prompt.turns:
            restored.add(*turn)
        assert restored.opening(1) == prompt.opening(1) != prompt.opening(2)
    assert 0 < len(prompt.turns) < 30


def edit(path, **settings):
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


@pytest.mark.parametrize("named_by", ["nothing", "the index", "the configuration"])
def test_weights_are_never_unpickled(tmp_path, monkeypatch, named_by):
    weights = PretrainedLm(save_tiny(tmp_path)).network.model.state_dict()
    file = "pytorch_model.bin" if named_by == "nothing" else "adapter_model.bin"
    torch.save(weights, tmp_path / file)
    (tmp_path / "model.safetensors").unlink()
    if named_by == "the index":
        index = {"metadata": {}, "weight_map": dict.fromkeys(weights, file)}
        (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    elif named_by == "the configuration":
        edit(tmp_path / "config.json", transformers_weights=file)
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("unpickled"))
    with pytest.raises(InputError, match="has safetensors weights"):
        _ = PretrainedLm(tmp_path).network


def test_a_models_own_code_never_runs(tmp_path):
    (save_tiny(tmp_path) / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    edit(tmp_path / "config.json", model_type="own", auto_map={"AutoConfig": "own.A", "AutoModelForCausalLM": "own.B"})
    with pytest.raises(InputError, match="no code of its own"):
        _ = PretrainedLm(tmp_path).network
    assert not (tmp_path / "ran").exists()


def test_what_is_no_causal_lm_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot load the pretrained LM"):
        _ = PretrainedLm(tmp_path).network
    with pytest.raises(InputError, match="is no causal LM"):
        _ = PretrainedLm(save_tiny(tmp_path / "bert", "bert")).network
    edit(save_tiny(tmp_path / "short") / "config.json", num_hidden_layers=3)
    with pytest.raises(InputError, match="lacks the weights"):
        _ = PretrainedLm(tmp_path / "short").network
    with pytest.raises(InputError, match="no device tpu"):
        _ = PretrainedLm(tmp_path / "short", "tpu").network


def test_letter_case_and_punctuation_are_not_scored(tmp_path):
    lm = PretrainedLm(save_tiny(tmp_path))
    texts = "Well, it's OK ... on T._V._?", "well it's ok on tv", "well its ok on tv"
    written, bare, other = (flat(said(lm, text.split())) for text in texts)
    assert written == bare != other
