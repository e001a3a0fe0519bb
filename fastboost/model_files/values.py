"""The standard library's values that are met as labels, categories and parameters."""

import datetime
import enum
import functools
import operator
import uuid
from collections import OrderedDict
from decimal import Decimal
from fractions import Fraction
from typing import Any
from zoneinfo import ZoneInfo

from .kind import Fields, Kind, by_arguments, made
from .requirements import MOST_UNSTORED, require

_DAY, _TIME = "year month day", "hour minute second microsecond tzinfo"


def _collection(kind: type) -> Kind:
    return made(kind, lambda items: {"items": list(items)}, lambda items: kind(_listed(items)))


def mapping(kind: type) -> Kind:
    def build(items: Any) -> Any:
        built = kind()
        built.update(_listed(items))
        return built

    return made(kind, lambda held: {"items": list(held.items())}, build)


def _listed(items: Any) -> list[Any]:
    require(type(items) is list, "items must be a list")
    return items


def _check_range(numbers: range) -> None:
    require(not numbers[MOST_UNSTORED:], f"A range may have at most {MOST_UNSTORED:,} numbers. Use an array")


def _as_text(kind: type) -> Kind:
    return made(kind, lambda value: {"text": str(value)}, lambda text: kind(text))


def _moment(kind: type, names: str) -> Kind:
    parts = by_arguments(kind, f"{names} fold").fields_of
    return made(kind, parts, kind)


def _fraction(_: type, fields: Fields) -> Fraction:
    """Given no denominator, it would work out text such as "1e999999999"."""
    return Fraction(fields["numerator"], operator.index(fields["denominator"]))


def _member(of: Any, name: str) -> enum.Enum:
    require(isinstance(of, enum.EnumType), "A member must be an enumeration's")
    return of[name]


KINDS = {
    "set": _collection(set),
    "frozenset": _collection(frozenset),
    "OrderedDict": mapping(OrderedDict),
    "range": by_arguments(range, "start stop step", _check_range),
    "slice": by_arguments(slice, "start stop step"),
    "complex": by_arguments(complex, "real imag"),
    "Fraction": by_arguments(Fraction, "numerator denominator")._replace(build=_fraction),
    "Decimal": _as_text(Decimal),
    "UUID": _as_text(uuid.UUID),
    "date": by_arguments(datetime.date, _DAY),
    "time": _moment(datetime.time, _TIME),
    "datetime": _moment(datetime.datetime, f"{_DAY} {_TIME}"),
    "timedelta": by_arguments(datetime.timedelta, "days seconds microseconds"),
    "timezone": made(
        datetime.timezone,
        lambda zone: {"offset": zone.utcoffset(None)},
        lambda offset: datetime.timezone(offset),
    ),
    "ZoneInfo": by_arguments(ZoneInfo, "key"),
    "partial": made(
        functools.partial,
        lambda call: {"func": call.func, "args": list(call.args), "keywords": call.keywords},
        lambda func, args, keywords: functools.partial(func, *_listed(args), **keywords),
    ),
    "member": made(enum.Enum, lambda member: {"of": type(member), "name": member.name}, _member),
}
