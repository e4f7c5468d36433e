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

var definitions = join("prelude", "fixed_window", "sliding_window", "token_bucket", "concurrency", "record", "ban")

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
