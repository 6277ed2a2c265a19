"""The one exception that a user's mistake raises."""


class DsiError(Exception):
    """A mistake in the input or the settings. The message is one line: cause, then remedy."""
