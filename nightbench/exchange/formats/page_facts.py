"""The sentences of a baseline page that say when, where and from which code it was captured."""

import re

from ...local.secrets import publishable
from ...records import Source
from ..parsed import FileLine, ParsedRun

_CAPTURED = re.compile(r"captured:? (?:on |at )?(?P<date>(?:\w+,? ){0,2}\d.*?)(?: on (?P<rest>.*))?", re.I)
_DEVICE = re.compile(r"(?:an? )?(?P<name>.*?)(?: \((?P<arch>[^,)]*)[^)]*\).*|,.*| with .*| \w+=.*)?", re.I)
_SETTINGS = re.compile(r"\b\w+=.*")
_SOURCE = re.compile(
    r'(?P<name>[^:]+): (?P<facts>.*?)(?:, "(?P<subject>.*)"(?P<more>.*?))?(?:; used by (?P<users>.*))?'
)
_SOFTWARE = re.compile(r"\b(python|cuda|cudnn|driver):? (\d[\w.]*)", re.I)
_LONGEST_SENTENCE = 2000


def read_captured(sentence: str, place: FileLine) -> ParsedRun | None:
    """As in "Captured 2026-05-17 on B200 (sm_100a), warmup=100 repeat=30"."""
    said = _CAPTURED.fullmatch(sentence[:_LONGEST_SENTENCE].removesuffix("."))
    if not said:
        return None
    parsed = ParsedRun(place=place, date=re.split(r",? (?:with )?\w+=", said["date"])[0])
    if device := _DEVICE.fullmatch(said["rest"] or ""):
        parsed.device = device["name"] or None
        parsed.arch = None if device["arch"] == "unknown architecture" else device["arch"]
    if settings := _SETTINGS.search(said[0]):
        parsed.settings = publishable(settings[0], {}, sure_only=True)
    return parsed


def read_provenance(sentence: str, parsed: ParsedRun) -> None:
    """As in "torch: version 2.11.0, commit 70d99e9" or "Python 3.12.3, CUDA 13.0"."""
    sentence = publishable(sentence[:_LONGEST_SENTENCE], {}, sure_only=True)
    said = _SOURCE.fullmatch(sentence)
    if not said or _SOFTWARE.fullmatch(sentence):
        parsed.software |= {name.lower(): version for name, version in _SOFTWARE.findall(sentence)}
        return
    facts = said["facts"] + (said["more"] or "")

    def fact(pattern: str) -> str | None:
        return next(iter(re.findall(pattern, facts, re.I)), None)

    source = Source(
        name=said["name"],
        version=fact(r"version (?!unknown)([^\s,]+)") or fact(r"^(\d+\.[^\s,]+)"),
        sha=fact(r"(?:^|commit )([0-9a-f]{7,64})\b"),
        content_hash=fact(r"content hash (\w+)"),
        committed_at=fact(r"\d{4}-\d\d-\d\dT[^\s,]+"),
        subject=said["subject"],
        submodules=re.findall(r"submodule ([^,]+)", facts),
        dirty=bool(fact(r"\bdirty\b")),
    )
    if source != Source(name=source.name):
        parsed.sources.append((source, (said["users"] or "*").split(", ")))
