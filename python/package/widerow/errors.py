"""What can go wrong. Each is a ``widerow.Error``, and most are also the built-in exception that fits."""


class Error(Exception):
    """Any error of widerow's."""


class InvalidError(Error, ValueError):
    """A statement or a value makes no sense, or is over a limit. Nothing was written."""


class CqlSyntaxError(InvalidError):
    """A statement is not CQL."""


class MismatchError(Error, TypeError):
    """A column is missing, or a value does not fit its type. Nothing was written."""


class NotFoundError(Error, LookupError):
    """There is no such database, keyspace, table, type or index."""


class AlreadyExistsError(Error):
    """The table exists already, or the directory is not empty."""


class InUseError(Error):
    """The database is open for writing elsewhere, or this process is a fork of the one that opened it."""


class ReadOnlyError(Error):
    """The database was opened read-only. Nothing was written."""


class ClosedError(Error, ValueError):
    """The database has been closed."""


class FormatError(Error):
    """The directory holds something else, or the database of a later release."""


class CorruptionError(Error):
    """Stored bytes are damaged or missing."""


class StorageError(Error, OSError):
    """A call to the file system failed. A write that raises this is either whole or absent."""


class StorageFullError(StorageError):
    """The disk is full. Reads go on, and writes resume once there is room."""
