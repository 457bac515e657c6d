"""The tables' contracts without Great Expectations: quick enough to hold the rows of every story against them."""

from acklake.lake.schemas import schemas


def assert_contracts(tables):
    """A breach would make a user's cluster unknown, whatever the rules found."""
    breaches = [f"{name}: {breach}" for name, rows in tables.items() for breach in _breaches(schemas()[name], rows)]
    assert not breaches, f"Mend the rows, or the [contract] in schemas/: {breaches}"


def _breaches(schema, rows):
    contract = schema.contract

    def values(name):
        return set(rows[name].drop_null().unique().to_pylist())

    if contract.unique:
        keys = rows.group_by(list(schema.key)).aggregate([([], "count_all")]).sort_by([("count_all", "descending")])
        yield from (f"repeats {key}" for key in keys.slice(0, 3).to_pylist() if key["count_all"] > 1)
    yield from (f"{name} is null" for name in contract.required if rows[name].null_count)
    yield from (f"{name} is empty" for name in contract.not_empty if "" in values(name))
    for name, known in contract.values.items():
        yield from (f"{name} is {value}" for value in values(name).difference(known))
    for name, least in contract.at_least.items():
        yield from (f"{name} is {value}" for value in values(name) if value < least)
