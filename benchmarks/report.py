"""Writes a run's results: samples.csv, summary.json, figures.png and report.html."""

import base64
import html
import json
import math
from pathlib import Path

from benchmarks import plots, targets
from benchmarks.plan import Run
from benchmarks.samples import Spread

STYLE = """body { font: 15px/1.5 system-ui, sans-serif; max-width: 64em; margin: 2em auto }
img { max-width: 100% } table { border-collapse: collapse } summary { cursor: pointer }
td, th { padding: .15em .7em; text-align: left; border-bottom: 1px solid #ddd }"""


def target_rows(run: Run) -> list[list[str]]:
    rows = [["Measure", "Target", *run.servers]]
    for across in zip(*(targets.figures(run.samples, each) for each in run.servers), strict=True):
        if not all(math.isnan(figure.value) for figure in across):
            cells = [f"{each.value:.3g}{' (short)' if each.missed() else ''}" for each in across]
            target = "; ".join(dict.fromkeys(each.target() for each in across))
            rows.append([across[0].label, target, *cells])
    return rows


def sample_rows(run: Run, experiment: str) -> list[list[str]]:
    rows = [["Server", "Measure", "Series", "At", "Samples", "Median", "Quartiles", "p99"]]
    for key in sorted(run.samples.keys(experiment)):
        spread = Spread.of(run.samples.values[key])
        quartiles = f"{spread.first_quartile:.4g} to {spread.third_quartile:.4g}"
        numbers = [str(spread.count), f"{spread.median:.4g}", quartiles, f"{spread.p99:.4g}"]
        rows.append([key.server, key.measure, key.series, f"{key.x:g}", *numbers])
    return rows


def table(rows: list[list[str]]) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    return f"<table>{row('th', rows[0])}{''.join(row('td', cells) for cells in rows[1:])}</table>"


def page(run: Run, picture: bytes) -> str:
    experiments = dict.fromkeys(key.experiment for key in run.samples.values)
    return "\n".join(
        [
            f"<!doctype html><meta charset=utf-8><title>Kipper's benchmarks</title><style>{STYLE}</style>",
            f"<h1>Kipper's benchmarks{', quick form' if run.quick else ''}</h1>",
            f"<p>{html.escape(run.samples.machine)}. Lines are medians, and bands the middle half."
            " Grey is the RedHerring paper, on hardware of 2014.</p>",
            f'<img alt="The figures" src="data:image/png;base64,{base64.b64encode(picture).decode()}">',
            f"<h2>Targets</h2>{table(target_rows(run))}<h2>Every point</h2>",
            *(
                f"<details><summary>{name}</summary>{table(sample_rows(run, name))}</details>"
                for name in experiments
            ),
        ]
    )


def write(run: Run, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    run.samples.write(folder / "samples.csv")
    summary = targets.summary(run.samples, run.servers)
    (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
    plots.draw(run.samples).savefig(folder / "figures.png", dpi=100)
    (folder / "report.html").write_text(page(run, (folder / "figures.png").read_bytes()))
    for row in target_rows(run):
        print("| " + " | ".join(row) + " |")
