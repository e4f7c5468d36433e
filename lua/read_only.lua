-- Hides Redis behind a call that drops every write, so that the script decides and spends nothing.
local real_call = redis.call
local redis = {
  call = function(command, ...)
    if command == 'TIME' or command == 'MGET' then return real_call(command, ...) end
  end,
}

