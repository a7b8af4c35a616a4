"""A module of the project that only a function imports."""


def median_of(text: str) -> float:
    import statistics

    return statistics.median(map(float, text.split()))
