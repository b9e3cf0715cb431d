"""The one exception whose message is meant for artists."""


class ArtistError(Exception):
    """A failure the artist can mend. The message names the cause and the remedy."""


def cause_of(error: Exception) -> str:
    """The message of an operator's error, without its traceback."""
    lines = [line for line in str(error).splitlines() if line.strip() and not line.startswith("Location:")]
    return "".join(lines[-1:]).removeprefix("Error: ")
