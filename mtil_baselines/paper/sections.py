"""The report's sections on the paper's study."""

from dataclasses import replace

from mtil_baselines.benchmark.method import TUNED
from mtil_baselines.benchmark.scores import Results
from mtil_baselines.paper.ablations import ablations_section
from mtil_baselines.paper.answers import answers_section
from mtil_baselines.paper.main_grid import diversity_section, grid_section
from mtil_baselines.paper.theory import theory_section
from mtil_baselines.paper.view import EnvView
from mtil_baselines.report.content import Section, Table
from mtil_envs.ids import ENV_IDS


def paper_sections(results: Results) -> list[Section]:
    ids = [*(env_id for env_id in ENV_IDS if env_id in results.envs), *sorted(results.envs.keys() - set(ENV_IDS))]
    both = [EnvView(results, env_id, tuned) for env_id in ids for tuned in (False, True)]
    paper, tuned = both[::2], both[1::2]
    return [
        answers_section(both),
        *(_of_the_tuned_learner(build(tuned)) for build in (grid_section, diversity_section)),
        *(build(paper) for build in (grid_section, diversity_section, theory_section, ablations_section)),
    ]


def _of_the_tuned_learner(section: Section) -> Section:
    """Without the figures of single ids."""
    kept = [item for item in section.items if isinstance(item, Table) or not item.folded]
    items = [replace(item, name=item.name + TUNED) for item in kept]
    return replace(section, title=f"{section.title}, tuned", items=items)
