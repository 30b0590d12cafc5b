"""How many cases a seeded loop draws."""


def how_many(config, brief, usual, long):
    """`--long` asks for the most. `./run sanitize` passes `--brief`, as each case is slow there."""
    if config.getoption("long"):
        return long
    return brief if config.getoption("brief") else usual
