"""The one exception whose message is meant for users."""


class UserError(Exception):
    """A failure the user can mend. The message names the cause and the remedy."""
