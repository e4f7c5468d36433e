// Package lua holds the script that decides a batch inside Redis. It is kept as one file
// for each job, joined in the order in which they use each other.
package lua

import (
	"embed"
	"strings"
)

//go:embed *.lua
var files embed.FS

// Batch checks and charges the counters of one namespace. batch.lua describes its arguments.
var Batch = definitions + join("batch")

var definitions = join("prelude", "fixed_window") + onDemand("sliding_window") + onDemand("token_bucket") + onDemand("concurrency") + join("record", "ban")

// onDemand wraps an algorithm in the function define_NAME. Redis makes a script's functions
// anew on each call, which for a small batch is much of the work.
func onDemand(name string) string {
	return "local function define_" + name + "()\n" + join(name) + "return " + name + "\nend\n"
}

// Embedded goes before Batch on the embedded store, and makes up for what its Lua lacks.
var Embedded = join("embedded")

func join(names ...string) string {
	var script strings.Builder
	for _, name := range names {
		text, err := files.ReadFile(name + ".lua")
		if err != nil {
			panic(err)
		}
		script.Write(text)
	}
	return script.String()
}
