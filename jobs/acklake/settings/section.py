"""A table of `acklake.toml`."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

from acklake.text.logins import login_in


def _without_login(text: str) -> str:
    if login_in(text):
        raise ValueError("this address takes no login, so leave out what stands before its @")
    return text


# An address that messages quote.
Place = Annotated[str, AfterValidator(_without_login)]


class Section(BaseModel):
    """A misspelt key is an error, not a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True)
