"""pandas' values that are met as labels, categories and parameters."""

import datetime
from typing import Any
from zoneinfo import ZoneInfo

import pandas as pd

from .kind import Fields, by_arguments, made


def _timestamp_fields(moment: Any) -> Fields:
    zone = getattr(moment.tz, "zone", moment.tz)  # pytz's zones go by name
    if moment.tz and not isinstance(zone, str | ZoneInfo):  # dateutil's have none
        zone = datetime.timezone(moment.utcoffset())
    return {"utc": moment.asm8, "zone": zone}


def _timestamp(utc: Any, zone: str | datetime.tzinfo | None) -> Any:
    return pd.Timestamp(utc) if zone is None else pd.Timestamp(utc, tz="UTC").tz_convert(zone)


def _index_fields(index: Any) -> Fields:
    return {"labels": index.tolist(), "name": index.name}


def _index(labels: list[Any], name: Any) -> Any:
    return pd.Index(list.copy(labels), name=name)


KINDS = {
    "pandas.NA": made(type(pd.NA), lambda _: {}, lambda: pd.NA),
    "pandas.NaT": made(type(pd.NaT), lambda _: {}, lambda: pd.NaT),
    "pandas.Timestamp": made(pd.Timestamp, _timestamp_fields, _timestamp),
    "pandas.Timedelta": by_arguments(pd.Timedelta, "asm8"),
    "pandas.Interval": by_arguments(pd.Interval, "left right closed"),
    "pandas.Period": made(
        pd.Period,
        lambda period: {"ordinal": period.ordinal, "freq": period.freqstr},
        lambda ordinal, freq: pd.Period(ordinal=ordinal, freq=freq),
    ),
    "pandas.Index": made(pd.Index, _index_fields, _index),
    "pandas.Series": made(
        pd.Series,
        lambda series: {"values": series.to_numpy(), "name": series.name, "labels": series.index.tolist()},
        lambda values, name, labels: pd.Series(values, _index(labels, None), name=name),
    ),
}
