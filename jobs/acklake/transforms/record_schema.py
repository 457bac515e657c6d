"""The Spark type of a raw record, derived from its model so that the shape stands once."""

from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AwareDatetime, BaseModel

SCALARS: dict[Any, str] = {str: "string", int: "bigint", float: "double", bool: "boolean", AwareDatetime: "timestamp"}


def spark_type(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return "string"
    if origin is list:
        return f"array<{spark_type(arguments[0])}>"
    if origin is Annotated or arguments:  # `Annotated[X, ...]` or `X | None`
        return spark_type(arguments[0])
    if issubclass(annotation, BaseModel):
        fields = (f"`{name}`: {spark_type(field.annotation)}" for name, field in annotation.model_fields.items())
        return f"struct<{', '.join(fields)}>"
    return SCALARS[annotation]
