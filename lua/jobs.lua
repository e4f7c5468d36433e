-- One queue of deferred requests. ARGV[1] names the operation, and the result is a list of
-- strings, each as LENGTH:BYTES. Times are in milliseconds. No key expires: a job leaves
-- only when it is delivered or dropped, or has stood as failed for KEEP_FAILED.

local INDEX = KEYS[1] -- hash of the namespace: queue -> its Service's selector
local RECORDS = KEYS[2] -- hash: id -> record
local STATES = KEYS[3] -- hash: id -> "attempts claim size status due", and BYTES -> the sum of the sizes
local PENDING = KEYS[4] -- sorted set: id by when it is due, or when its claim ends
local FAILED = KEYS[5] -- sorted set: id by when it failed
local BYTES = '#bytes'
local KEEP_FAILED = 7 * 24 * 3600 * 1000

local queue = ARGV[2]
local clock = redis.call('TIME')
local now = tonumber(clock[1]) * 1000 + math.floor(tonumber(clock[2]) / 1000)
local result = {}

local function say(value)
  value = tostring(value)
  result[#result + 1] = #value .. ':'
  result[#result + 1] = value
end

local function load(id)
  local attempts, claim, size, status, due = string.match(redis.call('HGET', STATES, id) or '', '^(%d+) (%d+) (%d+) (%d+) (%d+)$')
  return attempts and {
    attempts = tonumber(attempts), claim = tonumber(claim), size = tonumber(size), status = status, due = tonumber(due),
  }
end

local function save(id, job)
  redis.call('HSET', STATES, id, job.attempts .. ' ' .. job.claim .. ' ' .. job.size .. ' ' .. job.status .. ' ' .. job.due)
end

local function remove(id, job)
  redis.call('HDEL', RECORDS, id)
  redis.call('HDEL', STATES, id)
  if redis.call('ZREM', PENDING, id) == 0 then redis.call('ZREM', FAILED, id) end
  redis.call('HINCRBY', STATES, BYTES, -job.size)
end

local function stored_bytes() return tonumber(redis.call('HGET', STATES, BYTES) or 0) end

local function first_due()
  local first = redis.call('ZRANGE', PENDING, 0, 0, 'WITHSCORES')
  return first[2] and tonumber(first[2])
end

-- A full Redis lets a script go on once it has written. Without this a full one could never drain.
local function write_even_if_full() redis.call('HDEL', RECORDS, '') end

local operations = {}

-- selector, delay, most jobs, most bytes, then (id, record)... -> how many were stored
function operations.store()
  local due, room, free = now + tonumber(ARGV[4]), tonumber(ARGV[5]) - redis.call('ZCARD', PENDING), tonumber(ARGV[6]) - stored_bytes()
  local records, states, places, stored, bytes = {}, {}, {}, 0, 0
  for i = 7, #ARGV, 2 do
    local id, size = ARGV[i], #ARGV[i + 1]
    if stored >= room or bytes + size > free then break end
    local at = 2 * stored + 1
    records[at], records[at + 1] = id, ARGV[i + 1]
    states[at], states[at + 1] = id, '0 0 ' .. size .. ' 0 ' .. due
    places[at], places[at + 1] = due, id
    stored, bytes = stored + 1, bytes + size
  end
  if stored > 0 then
    redis.call('HSET', INDEX, queue, ARGV[3])
    redis.call('HSET', RECORDS, unpack(records))
    redis.call('HSET', STATES, unpack(states))
    redis.call('ZADD', PENDING, unpack(places))
    redis.call('HINCRBY', STATES, BYTES, bytes)
  end
  say(stored)
end

local function settle(id, claim, fate, wait, status, lease)
  local job = load(id)
  if job and fate == 'delivered' then return remove(id, job) end
  if not job or job.claim ~= claim then return end
  if fate == 'renewed' then return redis.call('ZADD', PENDING, now + lease, id) end
  job.claim = job.claim + 1
  if fate ~= 'postponed' then job.attempts, job.status = job.attempts + 1, status end
  if wait > 0 then job.due = now + wait end
  save(id, job)
  if fate == 'failed' then
    redis.call('ZREM', PENDING, id)
    redis.call('ZADD', FAILED, now, id)
  else
    redis.call('ZADD', PENDING, job.due, id)
  end
end

-- lease, most jobs, most bytes, then (id, claim, fate, wait, status)...
-- -> (id, attempts, claim, record)..., then the time until the next is due, or -1
function operations.work()
  write_even_if_full()
  local lease, wanted, free = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
  for i = 6, #ARGV, 5 do
    settle(ARGV[i], tonumber(ARGV[i + 1]), ARGV[i + 2], tonumber(ARGV[i + 3]), ARGV[i + 4], lease)
  end
  for _, id in ipairs(wanted > 0 and redis.call('ZRANGEBYSCORE', PENDING, '-inf', now, 'LIMIT', 0, wanted) or {}) do
    if free <= 0 then break end
    local job = load(id)
    job.claim, free = job.claim + 1, free - job.size
    save(id, job)
    redis.call('ZADD', PENDING, now + lease, id)
    say(id) say(job.attempts) say(job.claim) say(redis.call('HGET', RECORDS, id))
  end
  local due = first_due()
  say(due and math.max(due - now, 0) or -1)
end

-- -> (queue, selector)...
function operations.queues()
  for _, value in ipairs(redis.call('HGETALL', INDEX)) do say(value) end
end

-- Clears away old failures and an empty queue. -> pending, failed, bytes, overdue
function operations.measure()
  for _, id in ipairs(redis.call('ZRANGEBYSCORE', FAILED, '-inf', now - KEEP_FAILED, 'LIMIT', 0, 1000)) do remove(id, load(id)) end
  local pending, failed = redis.call('ZCARD', PENDING), redis.call('ZCARD', FAILED)
  if pending + failed == 0 then
    redis.call('HDEL', INDEX, queue)
    redis.call('HDEL', STATES, BYTES)
  end
  say(pending) say(failed) say(stored_bytes()) say(math.max(now - (first_due() or now), 0))
end

local function describe(id, job)
  local failed_at = redis.call('ZSCORE', FAILED, id)
  say(id) say(failed_at and 1 or 0) say(job.attempts) say(job.status) say(job.size) say(failed_at and tonumber(failed_at) or job.due)
end

-- "failed" or "pending", most jobs -> (id, failed, attempts, status, size, time)...
function operations.list()
  for _, id in ipairs(redis.call('ZRANGE', ARGV[3] == 'failed' and FAILED or PENDING, 0, tonumber(ARGV[4]) - 1)) do describe(id, load(id)) end
end

-- id -> as list, then the record; or nothing
function operations.show()
  local job = load(ARGV[3])
  if job then describe(ARGV[3], job) say(redis.call('HGET', RECORDS, ARGV[3])) end
end

local function change_each(change)
  write_even_if_full()
  for i = 3, #ARGV do
    local job = load(ARGV[i])
    if job then change(ARGV[i], job) say(ARGV[i]) end
  end
end

-- id... -> those that were found
function operations.drop() change_each(remove) end

-- id... -> those that were found
function operations.replay()
  change_each(function(id, job)
    job.attempts, job.claim, job.due = 0, job.claim + 1, now
    save(id, job)
    redis.call('ZREM', FAILED, id)
    redis.call('ZADD', PENDING, now, id)
  end)
end

operations[ARGV[1]]()
return table.concat(result)
