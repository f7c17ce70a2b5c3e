"""Prices."""


def shipping(weight: int, express: bool = False) -> int:
    if weight <= 0:
        raise ValueError("the weight must be positive")
    price = 5 if weight < 731 else 9
    return price * 2 if express else price


def discount(code: str) -> int:
    if code.startswith("SPRING-"):
        return 15
    return 0
