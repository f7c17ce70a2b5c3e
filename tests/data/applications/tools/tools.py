"""A command, a coroutine's host and a formula, and two functions that deserve no test."""

import asyncio
from collections.abc import Coroutine

import click
import numpy as np


@click.command()
@click.argument("name")
@click.option("--loud", is_flag=True)
def greet(name: str, loud: bool) -> None:
    if loud:
        name = name.upper()
    click.echo(name)


async def doubled(work: Coroutine[None, None, int]) -> int:
    return 2 * await asyncio.create_task(work)


def centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean()


class Token:
    pass


def token() -> Token:
    return Token()


def describe(count: int) -> str:
    if count == "many":
        return "a lot"
    return "some"
