"""What averaging over rotations of the options gains, and what it costs."""

from pathlib import Path

from curatedecide import evaluate
from curatedecide.report.text import percent, points
from curatedecide.scores.store import store_folder
from curatedecide.stats.arrays import greedy_shares
from curatedecide.stats.intervals import accuracy, paired_difference
from evals.common import arguments, print_table


def main() -> None:
    parser = arguments(__doc__, data="labelled questions, as for eval --data")
    parser.add_argument("--model", default="hf:google/flan-t5-base")
    parser.add_argument("--limit", type=int, default=500)
    parser.add_argument("--store", type=Path, default=store_folder(True))
    given = parser.parse_args()
    tables = {
        turns: evaluate([given.model], given.data, limit=given.limit, rotations=turns, store=given.store).table
        for turns in (1, 4)
    }
    rows = []
    for turns, table in tables.items():
        share, gain = accuracy(table.correct[0]), paired_difference(table.correct[0] - tables[1].correct[0])
        picks = ", ".join(f"{part:.0%}" for part in greedy_shares(table.scores(given.model)).mean(0))
        rows.append(
            [
                turns,
                percent(share.value, share.interval),
                points(gain.value, gain.interval) if turns > 1 else "",
                picks,
                f"{table.usage[0, :, 0].mean():.0f}",
            ]
        )
    print_table(["Rotations", "Accuracy, %", "Gain", "Picks by position", "Tokens"], rows)


if __name__ == "__main__":
    main()
