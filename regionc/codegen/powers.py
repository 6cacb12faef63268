"""The powers of two next to a positive integer."""


def floor_power_of_two(n: int) -> int:
    return 1 << (n.bit_length() - 1)


def ceil_power_of_two(n: int) -> int:
    return 1 << (n - 1).bit_length()
