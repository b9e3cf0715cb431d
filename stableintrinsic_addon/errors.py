"""The one exception whose message is meant for artists."""


class ArtistError(Exception):
    """A failure the artist can mend. The message names the cause and the remedy."""
