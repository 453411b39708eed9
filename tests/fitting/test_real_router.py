"""A router from the shipped tickets, on a real model, with messages that it has not seen."""

import pytest
from langchain_core.decisions import Choice
from langgraph.graph import MessagesState

from curatedecide import Team, fit, load_scorer, run_sync
from curatedecide.errors import AbstainedError, ConfigError
from curatedecide_langchain import TeamDecisionModel
from curatedecide_langgraph import decision_node, router_node
from tests.conftest import ROOT
from tests.frameworks.test_langgraph import desks
from tests.helpers import request

MINILM = "embed:sentence-transformers/all-MiniLM-L6-v2"
LATE, LOGIN = "My order still hasn't been delivered", "I can't log in, it rejects my password"


@pytest.fixture(scope="module")
def team():
    return fit(ROOT / "examples" / "tickets.csv", models=[MINILM]).team()


@pytest.mark.parametrize(
    ("said", "desk"),
    [
        ([LATE], "delivery"),
        ([LATE, "I can chase that. Shall I go ahead?", "Yes please"], "delivery"),
        ([LOGIN, "What is your email?", "pat@example.net", "Thanks. Still there?", "yes"], "account"),
        ([LATE, "Which card did you pay with?", "My debit card"], "delivery"),
        ([LATE, "That is on its way. Anything else?", f"Thanks. {LOGIN}"], "account"),
        (["Hello", "How can I help?", LOGIN], "account"),
    ],
)
def test_conversations_go_to_the_desk_of_their_request(team, said, desk):
    decision = team.decide([("assistant" if place % 2 else "user", text) for place, text in enumerate(said)])
    assert (decision.choice, decision.abstained) == (desk, False)


@pytest.mark.parametrize("text", ["Who painted the Mona Lisa?", " "])
def test_every_adapter_abstains(team, text):
    assert team.decide(text).abstained
    names = [option.name for option in team.options]
    graph = desks(router_node(team, fallback="person"), MessagesState, [*names, "person"])
    assert [graph.invoke({"messages": [one]})["messages"][-1].content for one in (text, LATE)] == ["person", "delivery"]
    assert decision_node(team).invoke({"question": text})["decision"]["abstained"]
    with pytest.raises(AbstainedError):
        questions = {"desk": Choice(instructions="Which desk?", criteria=dict.fromkeys(names))}
        TeamDecisionModel(team=team).invoke({"state": text, "questions": questions})


def test_a_promise_needs_somewhere_to_send_what_is_not_answered(team):
    with pytest.raises(ConfigError, match="needs a fallback"):
        router_node(Team.from_plan(team.plan, team.scorers, min_confidence=0.5))


def test_a_request_for_three_tools_gets_all_three():
    tools = {
        "get_weather": "The forecast for a city",
        "send_email": "Send an email",
        "book_flight": "Book a flight",
        "book_hotel": "Reserve a hotel room",
        "rent_car": "Hire a car",
        "flight_status": "Whether a flight is on time",
        "convert_currency": "Convert between currencies",
        "play_music": "Play a song",
    }
    asked = "Book me a flight to Oslo, tell me if it will rain there, and convert 200 euros to kroner"
    selected = Team(curator=MINILM, decider=MINILM).select(asked, tools, most=3)
    assert set(selected.choices) == {"book_flight", "get_weather", "convert_currency"}


@pytest.mark.parametrize("model", ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"])
def test_models_whose_cosines_differ_are_about_as_sure_as_they_are_right(team, model):
    rows = [(text, option.name) for option in team.options for text in option.examples]
    names = [option.name for option in team.options]
    decisions = Team(stages=[{"member": f"embed:{model}"}]).decide_many([(text, names) for text, _ in rows])
    gaps = [one.confidence - (one.choice == label) for one, (_, label) in zip(decisions, rows, strict=True)]
    assert abs(sum(gaps) / len(gaps)) < 0.15


def test_a_real_reranker():
    scorer = load_scorer("rerank:cross-encoder/ms-marco-MiniLM-L6-v2")
    scores = run_sync(
        scorer.score(request("Will it rain in Oslo?", ["Book a table", "Rain forecast for Oslo", "Play jazz"]))
    )
    assert scores.logprobs[1] > -0.01


@pytest.mark.parametrize("kind", ["dense", "max", "static"])
def test_any_sentence_transformers_model_gives_its_own_vectors(tmp_path, kind):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    base = SentenceTransformer(MINILM.removeprefix("embed:"))
    parts = {
        "dense": [base[0], base[1], modules.Dense(384, 16)],
        "max": [base[0], modules.Pooling(384, "max")],
        "static": [modules.StaticEmbedding(base.tokenizer, embedding_dim=16)],
    }
    (model := SentenceTransformer(modules=parts[kind])).save(str(tmp_path))
    vector = run_sync(load_scorer(f"embed:{tmp_path}").embedder.embed([LATE], "query")).vectors[0]
    assert vector / (vector @ vector) ** 0.5 == pytest.approx(model.encode(LATE, normalize_embeddings=True), abs=1e-4)


def test_many_decisions_are_embedded_together_and_come_out_as_each_would_alone(team, monkeypatch):
    texts = [f"{text}, order {number}" for number in range(20) for text in (LATE, LOGIN)]
    odd = [
        "\ud800",
        "ᚠᚢᚦᚨᚱᚲ",
        7,
        (),
        " ",
        LATE * 100,
        ([("user", LATE), ("assistant", "Shall I?"), ("user", "yes")], None),
    ]
    alone, embedder, calls = list(map(team.decide, texts)), team.scorers[MINILM].embedder, []
    embed = embedder.embed
    monkeypatch.setattr(embedder, "embed", lambda some, kind: calls.append(len(some)) or embed(some, kind))
    many = team.decide_many([*texts, *odd])
    assert (len(calls), calls[0]) == (3, 42)
    for one, expected in zip(many, alone, strict=False):
        assert (one.probabilities, one.usage) == (pytest.approx(expected.probabilities, abs=1e-5), expected.usage)
    kinds = ["InputError", "Decision", "InputError", "InputError", "Decision", "Decision", "Decision"]
    assert [type(one).__name__ for one in many[len(texts) :]] == kinds
    assert many[len(texts) + 1].abstained
