-- Times are microseconds on Redis's clock. Every number is a whole one below 2^53, which a
-- double holds exactly, and none is ever turned into text but by %d.
--
-- A table that is made with nils has room for that many entries, which is cheaper than growing.
--
-- The embedded store's Lua assigns a list of locals one by one, so in `a, b = x, y` the
-- value y must not read a.
local call, pack, read, sub = redis.call, struct.pack, struct.unpack, string.sub
local floor, ceil, min, max = math.floor, math.ceil, math.min, math.max

local clock = call('TIME')
local now = clock[1] * 1000000 + clock[2]

local SECOND = 1000000
-- Usage stops growing at MOST, and waits at LONGEST (about 35 years), so that sums stay exact.
local MOST, LONGEST = 2 ^ 47, 2 ^ 50

-- A record is what is stored for one key: when it stops mattering, whether it has notes, the
-- notes if so, and its algorithm's state.
local RECORD, RECORD_SIZE = '>I7I1', 8

-- An algorithm is a table of functions over the state of one key:
--   load(raw, at, rule, lapses)     the state now, from the stored bytes at `at`, or a fresh one;
--                                   lapses lists (time, amount) of charges that were never settled
--   wait(state, rule, cost)         0 if the cost fits, or else the time until it will
--   charge(state, rule, cost)
--   settle(state, rule, receipt, reserved, amount, was_unsettled)  corrects a charge made at `receipt`
--   usage(state)                    what is spent, and the time until nothing is
--   save(state, counted_until)      a record with no notes, and when it stops mattering; if a refill or
--                                   a refund can end it early, not before counted_until, or the key
--                                   would count as new again within one period
local algorithms = { nil, nil, nil, nil }

