"""Models from the hub's cache, when the hub is unreachable or the cache is partial."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from curatedecide import load_scorer, run_sync
from curatedecide.backend import fetch_model_file
from curatedecide.errors import MemberError
from tests.helpers import request

MINILM, COMMIT = "sentence-transformers/all-MiniLM-L6-v2", "a" * 40
SETTINGS_FILES = [
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "tokenizer_config.json",
]


def score(spec):
    return run_sync(load_scorer(spec, {"dtype": "float32"}).score(request())).logprobs


@pytest.fixture
def copy_cache(tmp_path, monkeypatch):
    """Link a cached model's files into an empty cache under another name, go offline, and return that name."""

    def copy(model, excluded=None):
        source = fetch_model_file(model, "config.json").parent
        repository = tmp_path / f"models--example--{tmp_path.name}"
        for path in source.rglob("*"):
            if path.is_file() and str(path.relative_to(source)) != excluded:
                (link := repository / "snapshots" / COMMIT / path.relative_to(source)).parent.mkdir(
                    parents=True, exist_ok=True
                )
                link.symlink_to(path.resolve())
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text(COMMIT)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        return f"example/{tmp_path.name}"

    return copy


def test_complete_cache_gives_the_same_scores_offline(copy_cache):
    expected = score(f"embed:{MINILM}")
    assert score(f"embed:{copy_cache(MINILM)}") == pytest.approx(expected)


@pytest.mark.parametrize("filename", SETTINGS_FILES)
def test_missing_embedding_settings_are_an_error(copy_cache, filename):
    score(f"embed:{MINILM}")
    with pytest.raises(MemberError, match=f"{filename} is not in the cache"):
        score(f"embed:{copy_cache(MINILM, filename)}")


def test_missing_chat_template_is_an_error(copy_cache):
    score(f"hf:{(model := 'HuggingFaceTB/SmolLM2-135M-Instruct')}")
    with pytest.raises(MemberError, match=r"tokenizer_config\.json is not in the cache"):
        score(f"hf:{copy_cache(model, 'tokenizer_config.json')}")


def test_mirrors_404_is_remembered_for_offline_use(copy_cache, monkeypatch):
    class Mirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_error(404)

    model = copy_cache(MINILM)
    with pytest.raises(MemberError, match="not in the cache"):
        fetch_model_file(model, "absent.json")
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as mirror, monkeypatch.context() as online:
        threading.Thread(target=mirror.serve_forever).start()
        template = f"http://127.0.0.1:{mirror.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        online.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        online.setattr(constants, "HF_HUB_OFFLINE", False)
        try:
            assert fetch_model_file(model, "absent.json") is None
        finally:
            mirror.shutdown()
    assert fetch_model_file(model, "absent.json") is None


def test_cached_file_listing_tells_absent_from_missing(copy_cache, tmp_path):
    from huggingface_hub._tree_cache import TreeCacheEntry, write_tree_cache

    model = copy_cache(MINILM, "modules.json")
    listing = {"modules.json": TreeCacheEntry(size=1, blob_id="0")}
    write_tree_cache(str(tmp_path / f"models--example--{tmp_path.name}"), COMMIT, listing)
    assert fetch_model_file(model, "absent.json") is None
    with pytest.raises(MemberError, match="not in the cache"):
        fetch_model_file(model, "modules.json")


def test_huge_hub_timeouts_do_not_stop_a_model_from_loading():
    environment = os.environ | dict.fromkeys(("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"), "1500000000")
    members = ["--curator", f"embed:{MINILM}", "--decider", "hf:google/flan-t5-small"]
    command = [sys.executable, "-m", "curatedecide", "decide", "Which is a dog?", "tree", "dog", *members, "--json"]
    assert json.loads(subprocess.check_output(command, env=environment))["choice"] == "dog"
