"""The public exception types."""


class InputError(ValueError):
    """An invalid setting, input or directory. The command prints the message and exits with 2."""


class PointsFailedError(RuntimeError):
    """Some points raised an exception. The others are stored, and the command exits with 1."""
