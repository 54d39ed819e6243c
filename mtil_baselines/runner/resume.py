"""What is stored of a lab's code is reused only on request, since that code may have been edited."""

from mtil_baselines.runner.plan import Plan, tag
from mtil_baselines.runner.store import Store


def settle_stored(plan: Plan, shard: tuple[int, int], store: Store, resume: bool, request: str) -> list[str]:
    """Unless `resume`, have the store set that aside. Returns lines that say so, and how to `request` resuming."""
    lines, planned, goals = [], {unit.key for unit in plan.goals()}, {unit.key for unit in plan.goals(shard)}
    for start, owner in plan.owners.items():
        stored = store.tagged(start)
        if resume:
            count = sum(
                score.unit.key in goals and all(store.load(unit.kind, unit.key) is not None for unit in units)
                for score in plan.scores
                if (units := [unit for unit in (score.unit, score.estimates) if unit and start in unit.key])
            )
            lines.append(f"Resuming: {count:,} stored scores of {owner} are reused.")
            continue
        if not any(path.stem in goals for path in stored):  # no repeat, so other ids stay, and this plan's other shards
            stored = [path for path in stored if any(tag(start, grid.name) in path.stem for grid in plan.grids)]
            results = {path.stem for path in stored if path.suffix == ".json"}
            stored = [] if shard[1] > 1 and results <= planned else stored
        if stored:
            store.replace(start, stored)
            lines.append(f"Computing {owner} anew, in place of what {store.folder} has of it. {request} reuses that.")
    return lines
