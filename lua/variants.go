package lua

// ReadOnly goes before Batch, and keeps it from changing anything.
var ReadOnly = join("read_only")

// Replay is Batch for a Lua state that lives on. It returns a function that decides one batch at the given time.
var Replay = definitions + "return function(time)\nnow, this_era = time, floor(time / ERA)\n" + join("batch") + "\nend"
