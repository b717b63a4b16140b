"""Events as a log's payloads.

Menus and arm features are large and come again and again, so a payload holds one in full only the first
time. After that it holds the key of a mark that has the content.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence

import msgspec
from cachetools import FIFOCache
from msgspec import Struct
from msgspec.structs import replace

from pullarm.core.events import Decisions, Event, History, Menu, Reports
from pullarm.engine.log.marks import digest_key, encode
from pullarm.store.base import Entry, Mark, MarkWrite, Position, Rewound

_KEY = b"#"
"""No menu and no packed features start with this."""
_SHORT = 32
_KEEP_MS = 600_000
_MAX_REMEMBERED = 20_000
_MAX_REMEMBERED_BYTES = 2**25


class _Payload(Struct, array_like=True, gc=False):
    nonce: int
    event: Event | None
    """None in an entry that only writes marks."""
    menus: list[bytes]


class Decoded(Struct, gc=False):
    position: Position
    nonce: int
    event: Event | None
    size: int


_read_payload = msgspec.msgpack.Decoder(_Payload).decode
_read_menu = msgspec.msgpack.Decoder(Menu).decode
# Keys are digests of their content, so every bandit can share these.
_contents = FIFOCache[bytes, bytes](2**25, lambda content: len(content) + 200)
_menus = FIFOCache[bytes, Menu](100_000, lambda menu: len(menu.ids) + 10)


class Draft(Struct, gc=False):
    payload: bytes
    marks: list[MarkWrite]
    deadline: int | None
    """When the marks that the payload relies on may be trimmed."""
    contents: dict[bytes, bytes]
    menus: dict[Menu, bytes]
    era: object


class Encoder:
    """Remembers what this worker has stored lately for one bandit."""

    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self._keys: dict[bytes, bytes] = {}
        self._menus: dict[Menu, bytes] = {}
        self._seen: set[int] = set()
        self._bytes = 0
        self._since: int | None = None

    def draft(self, event: Event | None, nonce: int, now: int) -> Draft:
        crowded = len(self._seen) + len(self._menus) > _MAX_REMEMBERED or self._bytes > _MAX_REMEMBERED_BYTES
        if crowded or (self._since is not None and now > self._since + _KEEP_MS // 2):
            self._forget()
        new: dict[bytes, bytes] = {}
        new_menus: dict[Menu, bytes] = {}

        def shorten(content: bytes, lasting: bool = False) -> bytes:
            if len(content) <= _SHORT:
                return content
            if key := self._keys.get(content) or new.get(content):
                return key
            if not lasting and hash(content) not in self._seen:
                self._seen.add(hash(content))
                return content
            return new.setdefault(content, digest_key(_KEY, content))

        def shorten_menu(menu: Menu) -> bytes:
            features = tuple([shorten(each, not menu.listed) for each in menu.features])
            short = shorten(encode(replace(menu, features=features)), not menu.listed)
            if len(short) <= _SHORT:
                new_menus[menu] = short
            return short

        menus: list[bytes] = []
        if isinstance(event, Decisions):
            menus = [self._menus.get(menu) or shorten_menu(menu) for menu in event.menus]
            replacements = [replace(each, features=shorten(each.features)) for each in event.replacements]
            event = replace(event, menus=[], replacements=replacements)
        elif isinstance(event, Reports | History) and any(row.arm_features for row in event.rows):
            event = replace(
                event, rows=[replace(row, arm_features=shorten(row.arm_features)) for row in event.rows]
            )
        marks = [MarkWrite(key, content, None, _KEEP_MS) for content, key in new.items()]
        deadline = None if self._since is None else self._since + _KEEP_MS
        return Draft(encode(_Payload(nonce, event, menus)), marks, deadline, new, new_menus, self._keys)

    def stored(self, draft: Draft, time: int) -> None:
        # A draft from before the last forgetting may rely on marks whose time has run out.
        if (draft.contents or draft.menus) and draft.era is self._keys:
            self._since = min(self._since or time, time)
            self._keys.update(draft.contents)
            self._menus.update(draft.menus)
            self._bytes += sum(map(len, draft.contents))


ReadMarks = Callable[[Sequence[bytes]], Awaitable[Sequence[Mark | None]]]


async def decode(entries: Sequence[Entry], read_marks: ReadMarks) -> list[Decoded]:
    payloads = [_read_payload(entry.payload) for entry in entries]
    menus = {short: _menus.get(short) for payload in payloads for short in payload.menus}
    contents = await _expand([short for short, menu in menus.items() if menu is None], read_marks)
    bare = {short: _read_menu(content) for short, content in contents.items()}
    replacements = [
        each
        for payload in payloads
        if isinstance(payload.event, Decisions)
        for each in payload.event.replacements
    ]
    reports = [
        row
        for payload in payloads
        if isinstance(payload.event, Reports | History)
        for row in payload.event.rows
        if row.arm_features
    ]
    features = await _expand(
        {each for menu in bare.values() for each in menu.features}
        | {each.features for each in replacements}
        | {row.arm_features for row in reports},
        read_marks,
    )
    whole = {short: menu for short, menu in menus.items() if menu is not None}
    for short, menu in bare.items():
        whole[short] = replace(menu, features=tuple([features[each] for each in menu.features]))
        if len(short) <= _SHORT:
            _menus[short] = whole[short]
    for each in replacements:
        each.features = features[each.features]
    for row in reports:
        row.arm_features = features[row.arm_features]
    for payload in payloads:
        if isinstance(payload.event, Decisions):
            payload.event.menus = [whole[short] for short in payload.menus]
    return [
        Decoded(entry.position, payload.nonce, payload.event, entry.size)
        for entry, payload in zip(entries, payloads, strict=True)
    ]


async def _expand(shorts: Iterable[bytes], read_marks: ReadMarks) -> dict[bytes, bytes]:
    contents = {short: _contents.get(short, short) if short.startswith(_KEY) else short for short in shorts}
    if missing := [short for short, content in contents.items() if content.startswith(_KEY)]:
        for key, mark in zip(missing, await read_marks(missing), strict=True):
            if mark is None:
                # Its entry was trimmed since it was read, so this reader is behind the checkpoint.
                raise Rewound
            contents[key] = _contents[key] = mark.value
    return contents
