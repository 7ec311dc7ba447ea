"""The round that `fjudge up` opens with the example problems. It steps aside once the operator has a round."""

import datetime

from fjudge import api

NAME = "examples"
OPENS_AT = datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC)


def is_example(round_: api.Round) -> bool:
    """Return whether this is the example round. An operator who gives it another opening time makes it their own."""
    return (round_.name, round_.opens_at) == (NAME, OPENS_AT)
