"""The command that ranks models."""

from typing import Any, get_args

import click

from fjudge import api
from fjudge.client import Client
from fjudge_cli.commands.options import (
    all_problems_option,
    convention_option,
    format_option,
    gpu_option,
    json_option,
    k_option,
    kind_option,
    merge_option,
)


@click.command()
@click.option("--problem", help="Count only this problem, or the problems under a prefix such as `research/llm_sql`.")
@click.option("--batch", metavar="NAME", help="Count only this batch. Its name is in its batch.json.")
@click.option("--owner", metavar="TOKEN_ID", help="Count only the submissions of this token.")
@merge_option
@k_option
@convention_option
@kind_option
@click.option(
    "--play",
    type=click.Choice([*get_args(api.Play), "all"]),
    help="The way of playing to rank; `all` mixes them. Default: the one with most attempts.",
)
@click.option(
    "--network", type=click.Choice(get_args(api.NetworkAccess)), help="Count only the episodes that had this access."
)
@click.option(
    "--isolation",
    type=click.Choice(["isolated", "in_process"]),
    default="isolated",
    help="`in_process` ranks only the research attempts that ran in their evaluator's process.",
)
@gpu_option
@all_problems_option
@click.option("--heat-map", is_flag=True, help="Print each row's figure on each problem.")
@click.option(
    "--compare",
    nargs=2,
    metavar="ROW ROW",
    help="Compare two rows problem by problem. Name each by its model, or by its id if a model has several rows.",
)
@click.option(
    "--figure",
    type=click.Choice(get_args(api.Figure)),
    help="The figure for --heat-map or --compare. Default: score_at_1.",
)
@format_option
@json_option
def leaderboard(
    heat_map: bool,
    compare: tuple[str, str] | None,
    figure: api.Figure | None,
    extension: str | None,
    as_json: bool,
    **filters: Any,
) -> None:
    """Print the leaderboard of models.

    Every submission that names a model counts. A row is one model in one harness, from one owner: the token that
    submitted. Episodes share a row only if they had the same network access and number of evaluations. This needs an
    operator's token.
    """
    from fjudge_cli.board_display import print_report

    if heat_map and compare:
        raise click.UsageError("give either --heat-map or --compare")
    if figure and not (heat_map or compare):
        raise click.UsageError("--figure needs --heat-map or --compare")
    with Client() as client:
        if heat_map:
            print_report(client.heat_map(figure=figure or "score_at_1", **filters), extension, as_json)
        elif compare:
            print_report(client.compare(*compare, figure=figure or "score_at_1", **filters), extension, as_json)
        else:
            print_report(client.leaderboard(**filters), extension, as_json)


COMMANDS = [leaderboard]
