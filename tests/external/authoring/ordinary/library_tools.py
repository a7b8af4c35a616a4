"""Tools that use the standard library's types, and import modules late."""

import importlib
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

from toolbay import tool


@dataclass
class Invoice:
    due: date
    amount: Decimal
    file: Path


@tool
def postpone(invoice: Invoice, fee: Decimal = Decimal("0.10")) -> Invoice:
    due = invoice.due + timedelta(days=1)
    return Invoice(due, invoice.amount + fee, invoice.file.with_suffix(".pdf"))


@tool
def in_zone(moment: datetime, zone: str) -> datetime:
    from zoneinfo import ZoneInfo, available_timezones

    local = moment.astimezone(ZoneInfo(zone))
    assert zone in available_timezones()
    return local


@tool
def parse_date(text: str) -> date:
    return datetime.strptime(text, "%d %B %Y").date()


@tool
def encode(text: str, codec: str) -> bytes:
    return text.encode(codec)


@tool
def read_mail(text: str) -> tuple[str, float]:
    """Gives a message's subject, and the median of the numbers in its body."""
    import email.policy

    from late_helper import median_of

    message = email.message_from_string(text, policy=email.policy.default)
    return str(message["subject"]), median_of(message.get_content())


@tool
def import_by_name(names: list[str]) -> list[str]:
    return [importlib.import_module(name).__name__ for name in names]


@tool
def has_ssl() -> bool:
    try:
        import ssl
    except ImportError:
        return False
    return ssl.HAS_SNI
