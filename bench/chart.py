"""Draws the README's chart from the benchmark's JSON: chart.py RESULTS.json CHART.svg"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from report import main_results

COLOURS = {
    "one read": "#bbbbbb",
    "tokendraw": "#0072b2",
    "llama.cpp": "#e69f00",
    "transformers": "#cc79a7",
}


def main() -> None:
    report = json.loads(Path(sys.argv[1]).read_text())
    results = [result for result in main_results(report) if result["threads"] == 1]
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "", "font.size": 9})
    figure, axes = plt.subplots(figsize=(8, 3.9), layout="constrained")
    for offset, (name, colour) in enumerate(COLOURS.items()):
        times = [
            {"one read": r["read_us"], "tokendraw": r["row_us"], **r["peer_us"]}.get(name)
            for r in results
        ]
        bars = {row + 0.21 * (offset - 1.5): time for row, time in enumerate(times) if time}
        drawn = axes.barh(list(bars), list(bars.values()), 0.2, color=colour, label=name)
        axes.bar_label(
            drawn, [f"{t:,.{int(t < 100)}f}" for t in bars.values()], padding=2, fontsize=7
        )
    axes.set_yticks(range(len(results)), [result["case"] for result in results])
    axes.invert_yaxis()
    axes.set(
        xscale="log", xlim=(1, 20_000), xlabel="microseconds per row (log scale; lower is better)"
    )
    first = results[0]
    title = f"SmolLM2's own text, batch {first['batch']}, one thread, {first['backend']}"
    axes.set_title(f"{title}, {report['cpu']}")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=len(COLOURS), frameon=False)
    figure.savefig(sys.argv[2], metadata={"Date": None} if sys.argv[2].endswith(".svg") else None)


if __name__ == "__main__":
    main()
