"""The report's plots. Each is a function from results to a figure."""

import base64
import io
from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from curatedecide.advisor.results import Advice
from curatedecide.analysis.pairs import PairResult
from curatedecide.report.pair_figures import Observed
from curatedecide.theory.estimates import Record

# Okabe and Ito's colours, which stay distinct with colour blindness.
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#777777"
PALETTE = (BLUE, ORANGE, "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
LONGEST_LABEL = 26
FEWEST_IN_BAND = 10


def canvas(x: str, y: str, size: tuple[float, float] = (5.0, 4.0)) -> tuple[Figure, Axes]:
    figure = Figure(size, layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def label(name: str) -> str:
    """A model's name, kept short and out of matplotlib's mathematics."""
    return (name if len(name) <= LONGEST_LABEL else f"{name[: LONGEST_LABEL - 1]}…").replace("$", r"\$")


def as_data_url(figure: Figure) -> str:
    """An SVG in an <img> can run no script, whatever text it holds."""
    buffer = io.BytesIO()
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "curatedecide"}):
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    svg = buffer.getvalue().replace(b"'DejaVu Sans'", b"'DejaVu Sans', sans-serif")
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def diagonal(axes: Axes) -> None:
    low, high = min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1])
    axes.plot([low, high], [low, high], color=GREY, linewidth=0.8, zorder=0)
    axes.set(xlim=(low, high), ylim=(low, high))


def heat_map(teams: Sequence[Observed], names: dict[str, str]) -> Figure:
    models = list(dict.fromkeys(team.decider for team in teams))
    gains = np.full((len(models), len(models)), np.nan)
    for team in teams:
        gains[models.index(team.curator), models.index(team.decider)] = np.nan if team.gain is None else 100 * team.gain
    figure, axes = canvas("Decider", "Curator", (5.6, 4.8))
    known = np.nan_to_num(gains)
    scale = TwoSlopeNorm(0, min(float(known.min()), -3.0), max(float(known.max()), 3.0))
    image = axes.imshow(gains, cmap="RdBu", norm=scale)
    labels = [label(names[model]) for model in models]
    axes.set_xticks(range(len(models)), labels, rotation=45, ha="right", fontsize=7)
    axes.set_yticks(range(len(models)), labels, fontsize=7)
    for (row, column), gain in np.ndenumerate(gains if len(models) <= 8 else gains[:0]):
        axes.text(
            column,
            row,
            "" if np.isnan(gain) else f"{gain:+z.1f}",
            ha="center",
            va="center",
            fontsize=8,
            color="white" if abs(scale(gain) - 0.5) > 0.3 else "black",
        )
    figure.colorbar(image, label="Points over the best model", shrink=0.8)
    return figure


def predicted_against_observed(teams: Sequence[Observed]) -> Figure:
    figure, axes = canvas("Predicted accuracy, %", "Observed accuracy, %")
    rows = [(team.predicted, *team.accuracy) for team in teams if team.predicted is not None and team.accuracy]
    predicted, observed, low, high = 100 * np.array(rows, float).reshape(-1, 4).T
    axes.errorbar(
        predicted,
        observed,
        [observed - low, high - observed],
        fmt="o",
        markersize=3,
        color=BLUE,
        elinewidth=0.7,
    )
    diagonal(axes)
    return figure


def thresholds(pairs: Sequence[PairResult]) -> Figure:
    figure, axes = canvas("Threshold ρ* (shown within ±1)", "Error correlation ρ")
    rows = [
        (pair.rho_star, pair.error_correlation)
        for pair in pairs
        if pair.rho_star is not None and pair.error_correlation is not None
    ]
    threshold, rho = np.array(rows, float).reshape(-1, 2).T
    for gains, colour, marker, name in (
        (True, BLUE, "o", "ρ < ρ*: gains"),
        (False, ORANGE, "x", "ρ ≥ ρ*: does not"),
    ):
        chosen = (rho < threshold) == gains
        axes.scatter(threshold[chosen].clip(-1, 1), rho[chosen], 14, colour, marker=marker, label=name)
    diagonal(axes)
    axes.legend(frameon=False, loc="lower right")
    return figure


def frontier(advice: Advice, names: dict[str, str]) -> Figure:
    priced = advice.recommended.cost is not None
    figure, axes = canvas("Mean cost of a question" if priced else "Calls for a question", "Accuracy, %", (6.0, 4.0))
    costs = [point.calls if point.cost is None else point.cost for point in advice.frontier]
    low, high = 100 * np.array([point.accuracy_interval for point in advice.frontier]).T
    axes.fill_between(costs, low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot(
        costs,
        [100 * point.accuracy for point in advice.frontier],
        "o-",
        color=BLUE,
        markersize=3,
        label="Best choice at each cost",
    )
    single_costs = [model.cost or 0.0 if priced else 1.0 for model in advice.models]
    axes.scatter(single_costs, [100 * model.accuracy for model in advice.models], 14, GREY, label="One model")
    best = advice.best_single
    axes.axhline(
        100 * best.accuracy,
        color=GREY,
        linewidth=0.8,
        linestyle=":",
        label=f"Best model, {label(names[best.model])}",
    )
    chosen = advice.recommended
    axes.scatter(
        [chosen.calls if chosen.cost is None else chosen.cost],
        [100 * chosen.accuracy],
        110,
        ORANGE,
        marker="*",
        zorder=3,
        label="Recommended",
    )
    if min(*costs, *single_costs) > 0 and max(costs) > 10 * min(costs):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())
    axes.legend(frameon=False, fontsize=8)
    return figure


def calibration(records: dict[str, Record]) -> Figure:
    figure, axes = canvas("Stated confidence, %", "Accuracy, %")
    for (name, record), colour in zip(records.items(), PALETTE, strict=False):
        stated, right, sizes = record.reliability()
        enough = sizes >= min(FEWEST_IN_BAND, sizes.max())
        axes.plot(
            100 * stated[enough],
            100 * right[enough],
            "o-",
            markersize=3,
            color=colour,
            label=f" {label(name)}",
        )
    diagonal(axes)
    if records:
        axes.legend(frameon=False, fontsize=8)
    return figure


def error_against_answered(advice: Advice) -> Figure:
    figure, axes = canvas("Questions answered, surest first, %", "Wrong answers among them, %")
    lines = {"Recommended": (advice.evidence.recommended, BLUE), "Best model": (advice.evidence.picked, GREY)}
    for name, (held_out, colour) in lines.items():
        wrong = 1 - held_out.correct[np.argsort(-held_out.confidence, kind="stable")]
        counts = np.unique(np.linspace(min(FEWEST_IN_BAND, len(wrong)), len(wrong), 200).astype(int))
        axes.plot(100 * counts / len(wrong), 100 * wrong.cumsum()[counts - 1] / counts, color=colour, label=name)
    if advice.max_error and advice.abstention:
        axes.axhline(100 * advice.max_error, color=ORANGE, linewidth=0.8, linestyle=":", label="The promise")
        axes.scatter(
            [100 * advice.abstention.answered],
            [100 * (advice.abstention.error or 0)],
            110,
            ORANGE,
            marker="*",
            zorder=3,
        )
    axes.set(xlim=(0, 100), ylim=(0, None))
    axes.legend(frameon=False, fontsize=8)
    return figure
