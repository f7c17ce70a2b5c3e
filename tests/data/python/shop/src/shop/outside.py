"""Code that reaches outside the program."""

import json
import os
import random
from datetime import datetime
from urllib.request import urlopen

issued = 0


def stock(url: str) -> int:
    try:
        with urlopen(url, timeout=3) as response:
            return len(response.read().split())
    except OSError:
        return -1


def load(path: str) -> list:
    try:
        with open(path) as file:
            return sorted(json.load(file))
    except FileNotFoundError:
        return []


def receipt(names: list[str]) -> str:
    global issued
    issued += 1
    return f"{datetime.now():%Y-%m-%d %H:%M} {os.getenv('SHOP_NAME', 'shop')} {random.choice(names)} {issued}"


async def batches(count: int):
    for number in range(count):
        yield number * 3
