"""Options and parameter types that several commands share."""

from pathlib import Path
from typing import get_args

import click

from fjudge import api

EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder that holds the judge's data, passwords and logs. Default: ~/.local/share/fjudge.",
)
image_option = click.option(
    "--image",
    "images",
    metavar="[NAME=]FILE",
    multiple=True,
    help="A container image: an archive in the OCI layout, or from `docker save`. Without NAME, a research or paper "
    "task runs in it. With NAME, it is the image that the task's evaluator starts under that name. May be repeated.",
)
include_option = click.option(
    "--include",
    multiple=True,
    type=EXISTING_FOLDER,
    help="Also search this folder for a checker's headers, such as testlib.h, or use it as a paper task's `shared` "
    "folder. May be repeated.",
)
gpu_option = click.option(
    "--gpu",
    metavar="MODEL",
    help="The GPU whose results count, such as h100; `none` leaves out GPU tasks. Default: the one with most results.",
)
merge_option = click.option(
    "--merge",
    metavar="TOKEN_ID,...",
    default="",
    help="Count these tokens as one owner. `all` counts every token as one.",
)
convention_option = click.option(
    "--convention",
    type=click.Choice(get_args(api.Convention)),
    default="by_model",
    show_default=True,
    help="How the leaderboard averages scores. by_model counts a missing attempt or problem as 0. "
    "avg_scores leaves it out, and averages the variants of a problem first.",
)
k_option = click.option(
    "--k",
    type=click.IntRange(1, api.MAX_K),
    default=5,
    show_default=True,
    help="The number of attempts in avg@k, score@k and pass@k.",
)
kind_option = click.option(
    "--kind",
    help="The kind of problem to rank, such as algorithmic; `all` mixes them. Default: the one with most attempts.",
)
all_problems_option = click.option(
    "--all-problems", is_flag=True, help="Also rank the problems whose scores mean nothing, by the problem check."
)
format_option = click.option(
    "--format",
    "extension",
    type=click.Choice(["csv", "md", "svg", "tex"]),
    help="Print CSV, Markdown, an SVG chart or a LaTeX table.",
)
