"""What Redis holds, and the two scripts that change it.

Each prefix has one key, which always expires. It holds 0 while the prefix is warm, or else its writer's random number.
The scripts are sent whole, so a Redis that has restarted needs no preparing.
"""

from collections.abc import Iterable

from warmprefix.toolkit import PrefixWrites, digest

CLAIM_SECONDS = 4
_LONGEST_WARM_SECONDS = 24 * 3600

Command = tuple[str | int, ...]

# It takes all or nothing, so a request that waits holds nothing that another waits for. Taking again renews.
_CLAIM = """
local writer, milliseconds, entries = ARGV[1], ARGV[2], tonumber(ARGV[3])
local warm_size, least_size = tonumber(ARGV[4]), tonumber(ARGV[5])
local sizes = {unpack(ARGV, 6)}
local holders = redis.call('MGET', unpack(KEYS))
for i = 1, #KEYS do
  if holders[i] == '0' then warm_size = math.max(warm_size, sizes[i]) end
end
local wanted = {}
for i = 1, entries do
  if holders[i] ~= '0' and sizes[i] - warm_size >= least_size then
    if holders[i] and holders[i] ~= writer then return false end
    table.insert(wanted, KEYS[i])
  end
end
for _, key in ipairs(wanted) do redis.call('SET', key, writer, 'PX', milliseconds) end
return warm_size
"""

_WITHDRAW = """
for _, key in ipairs(KEYS) do
  if redis.call('GET', key) == ARGV[1] then redis.call('DEL', key) end
end
"""


def claim(writer: int, writes: PrefixWrites) -> Command:
    """Redis answers with the size that is warm, or with None if another request holds an entry."""
    entries = _beyond_warm(writes, writes.entries.items())
    sizes = entries | _beyond_warm(writes, writes.earlier.items())
    settings = (writer, CLAIM_SECONDS * 1000, len(entries), writes.warm_size, writes.least_size)
    return ("EVAL", _CLAIM, len(sizes), *map(_name, sizes), *settings, *sizes.values())


def withdraw(writer: int, keys: Iterable[int]) -> Command:
    names = list(map(_name, keys))
    return ("EVAL", _WITHDRAW, len(names), *names, writer)


def mark_warm(key: int, seconds: float) -> Command:
    milliseconds = round(min(seconds, _LONGEST_WARM_SECONDS) * 1000)
    return ("SET", _name(key), 0, "PX", max(milliseconds, 1))


def probe() -> Command:
    """A claim on no real prefix. A Redis that is full or read-only would answer a PING."""
    return claim(1, PrefixWrites({0: 1}, lifetime=0, warm_size=0, least_size=1, earlier={}))


def _beyond_warm(writes: PrefixWrites, sizes: Iterable[tuple[int, int]]) -> dict[int, int]:
    return {key: size for key, size in sizes if size > writes.warm_size}


def _name(key: int) -> str:
    """Hashed again, since the difference of two keys can be the hash of one message."""
    return f"warmprefix:{digest(key):032x}"
