"""PyPTO Pro's exception classes. A refusal of strict code is an instance of one of them."""


class PyptoProError(Exception):
    """The base of the vendor's errors."""


class InvalidType(PyptoProError, TypeError):
    """A value, statement or expression is of the wrong kind."""


class InvalidArgument(PyptoProError, ValueError):
    """A call does not match its signature."""


class InvalidOperation(PyptoProError, ValueError):
    """An operation is used where it has no meaning."""


class InvalidShape(PyptoProError, ValueError):
    """A shape, a launch size or a number of indices is wrong."""


class InvalidVal(PyptoProError, ValueError):
    """A value breaks a rule of the language."""


class OutOfRange(PyptoProError, ValueError):
    """A constant does not fit where it is used."""


class InvalidFormat(PyptoProError, ValueError):
    """A memory layout is not the one required."""


class NotSupported(PyptoProError, NotImplementedError):
    """The construct exists in Python but not in kernels."""


class DynamicShapeUnsupported(PyptoProError, NotImplementedError):
    """A SIMT function was given a Tensor whose shape is not constant."""


class RuntimeFailure(PyptoProError, RuntimeError):
    """A launch could not be carried out."""


class NameNotFound(PyptoProError, NameError):
    """A name has no value at this point."""


class InvalidTile(PyptoProError, ValueError):
    """A Tile is not what an operation needs."""


class CommonExternal(PyptoProError, ValueError):
    """Any other mistake in the user's program."""


class CommonInner(PyptoProError, RuntimeError):
    """A failure inside the vendor's compiler; simtjit never raises it."""


class PassInner(PyptoProError, RuntimeError):
    """As `CommonInner`."""


class CodegenInner(PyptoProError, RuntimeError):
    """As `CommonInner`."""


class KeyNotFound(PyptoProError, KeyError):
    """A key is not in a table."""


class BadFd(PyptoProError, OSError):
    """A file could not be used; simtjit never raises it."""


class PyptoProWarning(UserWarning):
    """The base of the vendor's warnings, which simtjit never gives."""


class CapacityUnknown(PyptoProWarning):
    pass


class CheckSkipped(PyptoProWarning):
    pass


class MutexMismatch(PyptoProWarning):
    pass


# Older versions had these classes. Theirs do not map one to one, so the broad ones catch every refusal.
ParserError = ParserSyntaxError = ParserTypeError = PyptoProError
UndefinedVariableError, UnsupportedFeatureError, InvalidOperationError = NameNotFound, NotSupported, InvalidOperation
