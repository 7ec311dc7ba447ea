"""Structured logs on stderr, one JSON object per line. A line about a submission has its id in `submission`."""

import contextlib
import logging
import sys

import structlog

from fjudge import settings
from fjudge.errors import HostError


class _Stderr:
    """Writes our own lines. Unlike structlog's loggers it does not raise when the disk is full."""

    def write(self, line: str) -> None:
        with contextlib.suppress(OSError):
            sys.stderr.write(line + "\n")

    debug = info = warning = error = critical = exception = write


def configure(service: str) -> None:
    """Set up logging for a service, at the level in FJUDGE_LOG_LEVEL. Libraries log only warnings and errors."""
    level = settings.text("LOG_LEVEL", "info").upper()
    if level not in logging.getLevelNamesMapping():
        raise HostError(f"FJUDGE_LOG_LEVEL must be debug, info, warning or error, not {level.lower()!r}")

    def add_service_name(_: object, __: str, event: structlog.typing.EventDict) -> structlog.typing.EventDict:
        return {"service": service, **event}

    processors: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso", key="time"),
        structlog.processors.format_exc_info,
        add_service_name,
    ]
    renderer = structlog.processors.JSONRenderer()
    structlog.configure(
        processors=[*processors, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=True,
    )
    library_handler = logging.StreamHandler(sys.stderr)
    library_handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=processors))
    logging.basicConfig(level=logging.WARNING, handlers=[library_handler], force=True)
    _silence_connection_errors()


def _silence_connection_errors() -> None:
    """Stop libraries from logging a traceback for each refused connection. The judge reports those in one line."""
    for name in ("aiormq", "aio_pika", "urllib3"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    connection_logger = logging.getLogger("aiormq.connection")
    connection_logger.setLevel(logging.WARNING)
    connection_logger.filters = [_report_broker_alarm]


def _report_broker_alarm(record: logging.LogRecord) -> bool:
    """Drop one of aiormq's log records, but first log the broker's reason for blocking us if the record has it.

    aiormq gives that reason nowhere else.
    """
    if "was blocked by" in str(record.msg) and isinstance(record.args, tuple):
        log.warning("the broker takes no messages", reason=record.args[-1])
    return False


def describe(error: BaseException) -> str:
    """Return an error's message, or its type's name if it has none. For a group, describe its first error."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


log: structlog.typing.FilteringBoundLogger = structlog.get_logger("fjudge")
