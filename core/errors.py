"""Errors that a user can act on. Each message gives the value, the expectation and the fix."""


class ShelfjudgeError(Exception):
    """Shown on the command line without a traceback."""


class InputError(ShelfjudgeError):
    """A file, option, judge or store that can't be used as given."""


class PromptError(ShelfjudgeError):
    """An engine refused a batch because of some prompt in it; the others may be fine."""


class ServerError(ShelfjudgeError):
    """A model server is down, or can't serve the judge."""
