"""Options and parameter types that several commands share."""

from pathlib import Path

import click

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
