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
from mtil_baselines.report.content import Plot, Section, Table
from mtil_baselines.report.figures import render, short_name
from mtil_baselines.report.leaderboard import leaderboard_section
from mtil_envs.storage import require_writable, write_atomically


def write_report(results: Results, out: Path, further: Sequence[Section] = ()) -> Path:
    for folder in ("figures", "tables"):
        require_writable(out / folder)
    sections = [*further, _all_scores(results)]
    if MAIN in results.tables:
        sections.insert(0 if results.own else 1, leaderboard_section(results.tables[MAIN], results.own))
    missing = [
        f"{experiment}: {short_name(env_id)}, {method}: {lacking:,} of {planned:,} scores are missing"
        for (experiment, env_id, method), (lacking, planned) in sorted(results.missing.items())
    ]
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True)
    items = [item for section in sections for item in section.items]
    written = iter([_write(item, out) for item in tqdm(items, "Figures and tables", leave=False)])
    html = templates.get_template("page.html").render(
        sections=[(section, [next(written) for _ in section.items]) for section in sections if section.items],
        missing=missing,
        notes=results.notes,
    )
    write_atomically(out / "index.html", html.encode())
    return out / "index.html"


def _write(item: Plot | Table, out: Path) -> dict[str, Any]:
    """Write the item's files, and return what the page shows of it."""
    name = re.sub(r"[^\w-]", "_", item.name)
    shown: dict[str, Any] = {"caption": item.caption, "folded": item.folded}
    if isinstance(item, Plot):
        figure = item.draw()
        files = {f"figures/{name}.{kind}": render(figure, kind) for kind in ("png", "pdf")}
        shown["image"] = base64.b64encode(files[f"figures/{name}.png"]).decode()
    else:
        files = {f"tables/{name}.csv": to_csv(item.numbers()), f"tables/{name}.tex": item.latex().encode()}
        shown |= {"header": list(item.cells.columns), "rows": item.text().to_numpy().tolist()}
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
