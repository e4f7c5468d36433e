-- The part of Redis's struct library that the scripts use: big-endian unsigned integers.
local struct = {}

local sizes_of = setmetatable({}, {
  __index = function(known, format)
    known[format] = {}
    for size in string.gmatch(format, '%d') do table.insert(known[format], tonumber(size)) end
    return known[format]
  end,
})

function struct.pack(format, ...)
  local values, bytes, last = { ... }, {}, 0
  for n, size in ipairs(sizes_of[format]) do
    local value = values[n]
    last = last + size
    for i = last, last - size + 1, -1 do
      local rest = math.floor(value / 256)
      bytes[i], value = value - rest * 256, rest
    end
  end
  return string.char(unpack(bytes, 1, last))
end

function struct.unpack(format, data, at)
  local values = {}
  for n, size in ipairs(sizes_of[format]) do
    local value = 0
    for i = at, at + size - 1 do value = value * 256 + string.byte(data, i) end
    values[n], at = value, at + size
  end
  values[#values + 1] = at
  return unpack(values)
end

-- This Lua's own concat overflows its stack at a few thousand parts.
local concat, table = table.concat, {}

function table.concat(parts)
  local text = ''
  for first = 1, #parts, 500 do text = text .. concat(parts, '', first, math.min(first + 499, #parts)) end
  return text
end

