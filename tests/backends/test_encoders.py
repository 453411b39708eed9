"""`embed:` in this process: both runtimes against sentence-transformers, and 8 bits against 32."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers.models.mpnet.modeling_mpnet import MPNetEncoder

from curatedecide import Team, load_scorer, run_sync
from curatedecide.errors import MemberError
from curatedecide_transformers import bert_weights, onnx_graph
from curatedecide_transformers.embedding import INT8_BY_DEFAULT
from tests.backends.tiny_models import SIZES
from tests.conftest import ROOT

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
TEXTS = ["Where is my CARD?", "Is it my card?", "no", "Où est le café, s'il vous plaît ?", "A late parcel. " * 12]


def embedded(model, texts=TEXTS, **settings):
    """The vectors, the runtime that gave them, and the fingerprint."""
    embedder = load_scorer(f"embed:{model}", {"device": "cpu", **settings}).embedder
    vectors = run_sync(embedder.embed(texts, "query")).vectors
    engine = embedder.batcher._engine
    return vectors, type(getattr(engine, "encoder", engine)).__name__, run_sync(embedder.fingerprint())


def reference(model, texts=TEXTS):
    return SentenceTransformer(str(model), device="cpu").float().encode(texts, normalize_embeddings=True)


def copied(folder):
    """Under another name, so that the loaded model is not shared."""
    return shutil.copytree(folder, f"{folder} again")


def tiny(folder, family="bert", pooling="mean", **changes):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    sizes = SIZES | {"vocab_size": len(tokenizer), "max_position_embeddings": 64, "pad_token_id": 1}
    torch.manual_seed(0)
    network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(family, **sizes | changes))
    for name, weight in network.named_parameters():
        if "bias" in name or "Norm" in name:
            weight.data += 0.3 * torch.randn_like(weight)
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    SentenceTransformer(modules=[modules.Transformer(str(folder)), modules.Pooling(32, pooling)]).save(str(folder))
    return folder


@pytest.mark.parametrize("pooling", ["mean", "cls", "lasttoken"])
@pytest.mark.parametrize("family", sorted(bert_weights.FAMILIES))
def test_both_runtimes_give_what_sentence_transformers_does(tmp_path, monkeypatch, family, pooling):
    expected, long = reference(tiny(tmp_path, family, pooling)), ["late parcel " * 100]
    on_onnx, long_on_onnx = embedded(tmp_path), embedded(tmp_path, long)[0]
    monkeypatch.setattr(bert_weights, "FAMILIES", ())
    on_torch = embedded(copy := copied(tmp_path))
    assert (on_onnx[1], on_torch[1], on_onnx[2]) == ("OnnxEncoder", "TorchEncoder", on_torch[2])
    assert on_onnx[0] == pytest.approx(expected, abs=1e-4)
    assert on_torch[0] == pytest.approx(expected, abs=1e-4)
    assert embedded(copy, long)[0] == pytest.approx(long_on_onnx, abs=1e-4)


def test_mpnets_buckets_are_its_own_at_every_distance():
    offsets = torch.arange(512) - torch.arange(512)[:, None]
    assert (bert_weights._distance_buckets(512) == MPNetEncoder.relative_position_bucket(offsets).numpy()).all()


@pytest.mark.parametrize("model", [*sorted(INT8_BY_DEFAULT), MULTILINGUAL])
def test_real_models_are_exact_in_float32_and_close_in_8_bits(model):
    expected, exact, usual = reference(model), embedded(model, dtype="float32"), embedded(model)
    assert exact[0] == pytest.approx(expected, abs=1e-5)
    assert (usual[0] * expected).sum(1).min() > 0.997
    assert (usual[1], usual[2] != exact[2]) == ("OnnxEncoder", model in INT8_BY_DEFAULT)


def test_a_text_has_the_same_8_bit_vector_in_any_company():
    embedder = load_scorer(f"embed:{MINILM}", {"device": "cpu"}).embedder
    together = run_sync(embedder.embed(TEXTS * 20, "query")).vectors
    for number, text in enumerate(TEXTS):
        assert run_sync(embedder.embed([text], "query")).vectors[0] == pytest.approx(together[number], abs=1e-6)


def test_a_fixed_scale_keeps_float32_even_beside_a_member_in_8_bits():
    usual = load_scorer(f"embed:{MINILM}", {"device": "cpu"})
    run_sync(usual.prepare())
    assert embedded(MINILM, scale=40)[0] == pytest.approx(reference(MINILM), abs=1e-5)


@given(st.integers(0, 10_000), st.floats(1e-6, 1e3))
def test_8_bit_weights_are_close_and_cannot_overflow_16_bits(seed, size):
    weight = (size * np.random.default_rng(seed).standard_t(3, (5, 32))).astype(np.float32)
    weight[0] = 0
    codes, scales = onnx_graph.quantised(weight)
    assert (abs(codes * scales[:, None] - weight) <= 0.501 * scales[:, None]).all()
    pairs = 255 * codes.astype(int).reshape(-1, 2)
    assert max(pairs.clip(min=0).sum(1).max(), -pairs.clip(max=0).sum(1).min()) < 2**15


def test_weights_under_old_names_and_in_half_precision_are_read(tmp_path):
    file = tiny(tmp_path) / "model.safetensors"
    weights = {name: weight.bfloat16() for name, weight in load_file(file).items()}
    save_file(weights, file)
    expected = reference(tmp_path)
    old = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weight
        for name, weight in weights.items()
    }
    save_file(old, file)
    assert embedded(tmp_path)[0] == pytest.approx(expected, abs=1e-4)
    save_file({name: weight for name, weight in old.items() if "2.output.dense" not in name}, file)
    with pytest.raises(MemberError, match=r"lack encoder\.layer\.2\.output\.dense\.weight"):
        embedded(copied(tmp_path))


@pytest.mark.parametrize("oddity", ["relu", "cased"])
def test_what_onnx_would_get_wrong_runs_on_torch_and_never_in_8_bits(tmp_path, oddity):
    file = tiny(tmp_path, hidden_act="relu" if oddity == "relu" else "gelu") / "tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"do_lower_case": oddity != "cased"}))
    vectors, runtime, _ = embedded(tmp_path)
    assert (vectors, runtime) == (pytest.approx(reference(tmp_path), abs=1e-4), "TorchEncoder")
    with pytest.raises(MemberError, match="cannot run in 8 bits"):
        embedded(tmp_path, int8=True)


def test_the_names_of_special_tokens_are_text():
    (vector, spaced), *_ = embedded(MINILM, ["a [SEP] b", "a [ sep ] b"])
    assert vector == pytest.approx(spaced, abs=1e-6)


@pytest.mark.parametrize("model", [MINILM, MULTILINGUAL])
def test_a_script_that_the_tokenizer_lacks_is_refused(model):
    with pytest.raises(MemberError, match="cannot read the question"):
        Team(stages=[{"member": f"embed:{model}"}]).decide("ᚠᚢᚦᚨᚱᚲ ᚷᚹᚺᚾ", ["cards", "parcels"])


WITHOUT_TORCH = f"""
import os, sys, threading
sys.modules.update(dict.fromkeys(["torch", "transformers", "sentence_transformers"]))
from curatedecide import Team, errors, fit

team = fit("examples/tickets.csv", models=["embed:{MINILM}"]).team()

def route():
    late = "My parcel has not come"
    decisions = team.decide(late), *team.decide_many([late + " yet", late + " at all", late + " to my home yet"])
    print(*{{one.choice for one in decisions}}, flush=True)

route()
print(os.environ["ORT_DISABLE_TELEMETRY"])
try:
    Team(stages=[{{"member": "embed:{MINILM}"}}], backend={{"dtype": "bfloat16"}}).decide("q", ["a", "b"])
except errors.MissingExtraError as error:
    print(str(error).split()[-1], flush=True)
if not os.fork():
    route()
    os._exit(0)
os.wait()
threading.Thread(target=lambda: (threading.main_thread().join(), route())).start()
"""


def test_a_router_needs_no_torch_reports_to_nobody_and_outlasts_a_fork_and_the_main_thread():
    environment = {name: value for name, value in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
    said = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_TORCH], text=True, cwd=ROOT, env=environment, timeout=120
    )
    assert said.split() == ["delivery", "1", '"curatedecide[local]"', "delivery", "delivery"]
