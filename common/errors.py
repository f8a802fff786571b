"""What can go wrong. Each message is one line that names the cause and the cure, and never quotes a user's text."""


class UserError(ValueError):
    """A mistake that the user can correct."""


class BundleError(UserError):
    """A bundle that is missing, damaged, too new, or fitted to another classifier."""


class TextError(UserError):
    """A text that cannot be classified."""


class EncoderError(RuntimeError):
    """The encoder gave a non-finite output for a text."""
