"""Draw stored results as one HTML page, with each figure as PNG and PDF and each table as CSV and LaTeX."""

import argparse
from pathlib import Path

from mtil_baselines.benchmark.reference import reference_results
from mtil_baselines.benchmark.scores import file_name, write_scores
from mtil_baselines.paper.sections import paper_sections
from mtil_baselines.report.page import write_report
from mtil_baselines.runner.folders import read_folders

NAME = "report"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "folders",
        type=Path,
        nargs="*",
        metavar="DIR",
        help="of mtil run or suite, to be merged (default: the shipped results)",
    )
    add("--out", type=Path, metavar="DIR", help="default: DIR/report for one folder, and else report")


def execute(arguments: argparse.Namespace) -> None:
    folders = arguments.folders
    results = read_folders(folders) if folders else reference_results()
    out = arguments.out or (folders[0] if len(folders) == 1 else Path()) / "report"
    page = write_report(results, out, paper_sections(results))
    for experiment, scores in results.tables.items():
        write_scores(scores, out / file_name(experiment), results.versions)
    for note in results.notes:
        print(note)
    if results.missing:
        print(f"Incomplete: {sum(lacking for lacking, _ in results.missing.values()):,} planned scores are missing")
    print(f"Wrote {page}")
