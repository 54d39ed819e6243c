"""Writes the report: one self-contained page, with each figure and table also as files."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from tqdm import tqdm

from mtil_baselines.benchmark.protocol import MAIN
from mtil_baselines.benchmark.scores import Results, to_csv
from mtil_baselines.benchmark.statistics import Interval, summarize
from mtil_baselines.benchmark.suite import SUITE
from mtil_baselines.report.content import Plot, Section, Table, cell_text
from mtil_baselines.report.figures import render, short_name
from mtil_baselines.report.leaderboard import leaderboard_section
from mtil_baselines.report.suite import SuiteView
from mtil_envs.storage import require_writable, write_atomically


def write_report(results: Results, out: Path, further: Sequence[Section] = ()) -> Path:
    for folder in ("figures", "tables"):
        require_writable(out / folder)
    shown = {name for name, scores in results.tables.items() if scores["normalized_return"].notna().any()}
    sections = [
        *([SuiteView(results).section()] if SUITE in shown else []),
        *([leaderboard_section(results)] if MAIN in shown else []),
        *further,
        _all_scores(results),
    ]
    missing = [
        f"{experiment}: {short_name(env_id)}, {method}: {lacking:,} of {planned:,} scores are missing"
        for (experiment, env_id, method), (lacking, planned) in sorted(results.missing.items())
    ]
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    items = [item for section in sections for item in section.items]
    written = iter([_write(item, out, results.versions) for item in tqdm(items, "Figures and tables", leave=False)])
    html = templates.get_template("page.html").render(
        sections=[(section, [next(written) for _ in section.items]) for section in sections if section.items],
        missing=missing,
        notes=results.notes,
        versions=results.versions,
    )
    write_atomically(out / "index.html", html.encode())
    return out / "index.html"


def _write(item: Plot | Table, out: Path, versions: str) -> dict[str, Any]:
    """Write the item's files, and return what the page shows of it."""
    name = re.sub(r"[^\w-]", "_", item.name)
    shown: dict[str, Any] = {"caption": item.caption, "folded": item.folded}
    if isinstance(item, Plot):
        figure = item.draw()
        files = {f"figures/{name}.png": render(figure, "png")}
        figure.set_layout_engine("none")  # it is laid out by now
        files[f"figures/{name}.pdf"] = render(figure, "pdf")
        shown["image"] = base64.b64encode(files[f"figures/{name}.png"]).decode()
    else:
        numbers = to_csv(item.numbers().assign(versions=versions))
        files = {f"tables/{name}.csv": numbers, f"tables/{name}.tex": item.latex(versions).encode()}
        cells = item.cells.astype(object).to_numpy()
        rows = [[(cell_text(cell), getattr(cell, "mark", "")) for cell in row] for row in cells]
        shown |= {"header": list(item.cells.columns), "rows": rows}
    for path, content in files.items():
        write_atomically(out / path, content)
    return shown | {"files": list(files)}


def _all_scores(results: Results) -> Section:
    """Every setting, also those that no figure of the paper has a place for."""
    items: list[Plot | Table] = []
    settings, weak = [], set()
    for experiment, scores in results.tables.items():
        if scores.empty:
            continue
        summary = summarize(scores)
        figures = summary[["normalized_return", "low", "high"]].to_numpy()
        table = summary.drop(columns=["normalized_return", "low", "high"]).assign(
            env=summary["env"].map(short_name), normalised=[Interval(*row) for row in figures]
        )
        items.append(Table(f"means-{experiment}", f"{experiment}: the mean of every setting.", table, folded=True))
        used = scores.groupby(["method", "settings", "episodes"])[["env", "seed", "target"]].nunique()
        settings.append(used.add_suffix("s").reset_index().assign(experiment=experiment))
        weak |= {
            f"{short_name(env)} {k}" for env, k in scores[scores["normalized_return"].isna()][["env", "target"]].values
        }
    if settings:
        items.append(Table("settings", "What was run.", pd.concat(settings, ignore_index=True), folded=True))
    text = f"Left out, as their experts are too weak to score: {', '.join(sorted(weak))}." if weak else ""
    return Section("All scores", text or "No target is too weak to score.", items)
