-- Returns Work's four fields, the written names that are not listed, and the names whose doubt is due.
-- `turn` is this call's number, and `answered` that of the last call whose reply arrived.
-- arguments: learner, turn, answered, limit: number, lease_ms: number, written: json
call('ZADD', learners, now + lease_ms, learner)
for _, dead in ipairs(call('ZRANGE', learners, '-inf', '(' .. now, 'BYSCORE')) do
  local held = names_in(dead, HELD)
  for _, name in ipairs(held) do
    give_up(name, dead)
    call('ZADD', by_learner, 0, item(dead, LOST, name))
  end
  -- It may only be paused, so what it has lost is remembered for a while.
  if held[1] then call('ZADD', learners, now + LEARNER_MEMORY_MS, dead) else forget_learner(dead) end
end

local names, given, shared, unlisted = {}, {}, {}, {}

local function hand_out(name)
  if given[name] then return end
  names[#names + 1], given[name] = name, true
  call('ZREM', timers, name)
end

local function take_lease(name, holder, weight)
  if holder ~= learner then
    if holder then
      release(name, holder)
      call('ZADD', by_learner, 0, item(holder, LOST, name))
    end
    call('ZADD', by_learner, 0, item(learner, HELD, name))
    call('ZREM', by_learner, item(learner, LOST, name))
  end
  call('HSET', leases, name, struct.pack(LEASE, weight, now, #learner, learner))
end

for name, weight in pairs(written) do
  local holder, its_weight, weighed_at = lease_of(name)
  if holder or listings(name)[1] then
    call('ZADD', due, 'NX', now, name)
    if not holder or holder == learner or weight > 2 * (now - weighed_at > WEIGHT_MS and 0 or its_weight) then
      if holder and holder ~= learner then shared[#shared + 1] = name end
      take_lease(name, holder, weight)
      hand_out(name)
    else
      call('ZADD', by_learner, 0, item(holder, INBOX, name))
    end
  else
    unlisted[#unlisted + 1] = name
  end
end

for _, name in ipairs(take_all(learner, INBOX)) do
  if written[name] then shared[#shared + 1] = name end
  hand_out(name)
end

if (call('HGET', leases, turn_field(learner)) or '0') ~= answered then
  for _, name in ipairs(names_in(learner, HELD)) do
    if call('ZSCORE', due, name) then hand_out(name) end
  end
end
call('HSET', leases, turn_field(learner), turn)

-- Other learners' timers go to their inboxes, so that no call has to step over them again.
local room, looked_at = limit, 0
while room > 0 and looked_at < STEP_ENTRIES do
  local name, fired_at = unpack(call('ZRANGE', timers, '-inf', now, 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES'))
  if not name then break end
  call('ZREM', timers, name)
  call('ZADD', due, 'LT', fired_at, name)
  local holder = lease_of(name)
  if holder and holder ~= learner then
    call('ZADD', by_learner, 0, item(holder, INBOX, name))
    looked_at = looked_at + 1
  else
    if not holder then take_lease(name, nil, 0) end
    hand_out(name)
    room = room - 1
  end
end

local doubted = call('ZRANGE', doubts, '-inf', now, 'BYSCORE', 'LIMIT', 0, 200)
return {names, take_all(learner, LOST), #names_in(learner, HELD, 1), shared, unlisted, doubted}
