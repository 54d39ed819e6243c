"""The section that holds the paper's bounds against what was measured."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from mtil_baselines.paper.bounds import theorem_4
from mtil_baselines.paper.lake_gap import GAMMA
from mtil_baselines.paper.view import EnvView
from mtil_baselines.report.content import Plot, Section, Table

_LARGEST_GAP = 1 / (1 - GAMMA)
_FLOOR = 1e-8  # of the logarithmic axes


def _gap_figure(exact: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    kls = np.geomspace(_FLOOR, max(1, exact["exact_kl"].max()))
    axes.loglog(kls, [theorem_4(kl, GAMMA) for kl in kls], color="black", label="Theorem 4")
    axes.axhline(_LARGEST_GAP, color="grey", linestyle=":", label="largest possible gap")
    for method, rows in exact.groupby("method", sort=False):
        points = rows[["exact_kl", "exact_gap"]].clip(lower=_FLOOR).to_numpy().T
        axes.plot(*points, ".", markersize=3, alpha=0.5, label=method.upper())
    axes.set(xlabel="exact KL from the expert", ylabel="exact imitation gap")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _rows_with(column: str, tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    kept = [table.dropna(subset=column) for table in tables if column in table]
    return pd.concat(kept) if kept else pd.DataFrame()


def theory_section(views: Sequence[EnvView]) -> Section:
    items: list[Plot | Table] = []
    if len(exact := _rows_with("exact_kl", [view.scores(method) for view in views for method in ("mtbc", "bc")])):
        bound = exact["exact_kl"].map(partial(theorem_4, gamma=GAMMA))
        caption = (
            f"Theorem 4 on the lake, for the softmax policies, from the start cell, at a discount of {GAMMA}. It holds "
            f"for {(exact['exact_gap'] <= bound).sum():,} of {len(exact):,} policies. It is vacuous, above the largest "
            f"possible gap, for {(bound >= _LARGEST_GAP).sum():,}."
        )
        items.append(Plot("theorem-4", caption, partial(_gap_figure, exact)))
    rows = []
    for view in views:
        if len(scores := _rows_with("theorem_2", [view.scores("mtbc")])):
            encoders = scores.drop_duplicates(["T", "N", "seed"])
            ratios = encoders["theorem_2"] / encoders["largest_loss"]
            vacuous = f"{(ratios >= 1).sum()} of {len(ratios)} encoders"
            rows.append({"id": view.name, "least": ratios.min(), "median": ratios.median(), "vacuous for": vacuous})
    if rows:
        caption = (
            "Theorem 2 at delta = 0.05, with the norms of the trained networks, as a multiple of the largest possible "
            "loss. From 1 on it is vacuous, and so is Corollary 1 for any diversity up to that multiple."
        )
        items.append(Table("theorem-2", caption, pd.DataFrame(rows)))
    return Section("The bounds", "They are for discrete actions.", items)
