"""What a user would use in place of `fit`. Each learns from texts and labels, and returns what measures it."""

import tempfile
from collections.abc import Callable

import numpy as np

type Accuracy = Callable[[list[str], list[str]], float]

MINILM, MPNET = "sentence-transformers/all-MiniLM-L6-v2", "sentence-transformers/all-mpnet-base-v2"
# SetFit's default is every pair of examples, which is days on a CPU.
SETFIT_STEPS = 400
SETFIT = f"SetFit, on MiniLM, {SETFIT_STEPS} steps"


def logistic_regression(texts: list[str], labels: list[str]) -> Accuracy:
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    encode = SentenceTransformer(MPNET).encode
    search = GridSearchCV(LogisticRegression(max_iter=1_000), {"C": [1, 10, 100, 1_000]}).fit(encode(texts), labels)
    return lambda messages, answers: search.score(encode(messages), answers)


def setfit(texts: list[str], labels: list[str]) -> Accuracy:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(MINILM)
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder, max_steps=SETFIT_STEPS, save_strategy="no", report_to="none", show_progress_bar=False
        )
        Trainer(model, settings, train_dataset=Dataset.from_dict({"text": texts, "label": labels})).train()
    return lambda messages, answers: float(np.mean(np.asarray(model.predict(messages)) == np.asarray(answers)))


def semantic_router(texts: list[str], labels: list[str]) -> Accuracy:
    from semantic_router import IndexedRouter, Route
    from semantic_router.encoders import LocalEncoder

    routes = [
        Route(name=name, utterances=[text for text, label in zip(texts, labels, strict=True) if label == name])
        for name in sorted(set(labels))
    ]
    return IndexedRouter(LocalEncoder(name=MPNET), routes).evaluate


PEERS = {
    "scikit-learn's logistic regression, on mpnet": logistic_regression,
    SETFIT: setfit,
    "semantic-router, on mpnet": semantic_router,
}
