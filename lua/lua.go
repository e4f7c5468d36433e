// Package lua holds the scripts that run inside Redis.
//
// The script that decides a batch takes
//
//	KEYS       the hashes of the batch's counters
//	ARGV[1]    the rules, as load.lua reads them
//	ARGV[2]    the settlements, as settle.lua reads them
//	ARGV[3]    the charges, as CHARGE; those of one request end with the flag LAST
//	ARGV[3+n]  the keys that the batch names in the nth hash, 16 bytes each
//
// and returns the time, then an ANSWER for each charge.
package lua

import (
	"embed"
	"strings"
)

//go:embed *.lua
var files embed.FS

// Parts says what a batch needs. Redis makes a script's functions anew on each call, which for a
// small batch is most of the work, so each batch gets a script of only the parts that it uses.
type Parts uint16

// The parts. The algorithms' come first, in the order of their numbers in a rule.
const (
	FixedWindow Parts = 1 << iota
	SlidingWindow
	TokenBucket
	Concurrency
	Bans
	Settlements
	Leases
	// Requests is for any request but a lease or one charge with no flags.
	Requests
	// Saving writes the result. Without it the script changes nothing.
	Saving

	always Parts = 0
	all          = Saving<<1 - 1
)

type file struct {
	name string
	part Parts
}

// Each file uses only those before it. The definitions read neither the batch nor the clock as they load.
var (
	definitions = []file{
		{"prelude", always}, {"fixed_window", FixedWindow}, {"sliding_window", SlidingWindow},
		{"token_bucket", TokenBucket}, {"concurrency", Concurrency}, {"notes", always}, {"ban", Bans}, {"spent", Saving},
	}
	steps = []file{
		{"load", always}, {"charge", always}, {"settle", Settlements}, {"lease", Leases},
		{"request", Requests}, {"decide", always}, {"save", Saving},
	}
)

const result = "return table.concat(answers)\n"

// Batch returns the script that decides a batch.
func Batch(parts Parts) string { return join(definitions, parts) + join(steps, parts) + result }

// Replay is for a Lua state that lives on. It returns a function that decides one batch at the given time.
func Replay() string {
	return join(definitions, all) + "return function(time)\nnow = time\n" + join(steps, all) + result + "end"
}

// Embedded goes before Batch on the embedded store, and makes up for what its Lua lacks.
var Embedded = read("embedded")

// Reclaim deletes some of the spent records of one hash.
var Reclaim = read("prelude") + read("spent") + read("reclaim")

// Jobs keeps the queues of deferred requests.
var Jobs = read("jobs")

func join(list []file, parts Parts) string {
	var script strings.Builder
	for _, f := range list {
		if f.part&^parts == 0 {
			script.WriteString(read(f.name))
		}
	}
	return script.String()
}

func read(name string) string {
	text, err := files.ReadFile(name + ".lua")
	if err != nil {
		panic(err)
	}
	return string(text)
}
