package store

import (
	"maps"
	"time"

	golua "github.com/yuin/gopher-lua"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/lua"
)

// Replay runs the script in this process on a clock that its caller sets. It is for one goroutine.
type Replay struct {
	state   *golua.LState
	decide  golua.LValue
	call    call
	session Session

	now     time.Time
	values  map[storedField]string
	sweepAt int
}

type storedField struct{ hash, field string }

const minSweep = 10_000

// NewReplay returns an empty store for the limits.
func NewReplay(limits map[uint64]*snapshot.Limit) (*Replay, error) {
	r := &Replay{
		state: golua.NewState(golua.Options{RegistryMaxSize: 1 << 20}), call: newCall("", DefaultMaxKeys),
		session: Session{limits: limits, reply: &wire.Reply{}}, values: map[storedField]string{}, sweepAt: minSweep,
	}
	r.state.RegisterModule("redis", map[string]golua.LGFunction{"call": r.command})
	r.state.RegisterModule("struct", map[string]golua.LGFunction{"pack": packStruct, "unpack": unpackStruct})
	r.state.SetField(r.state.GetGlobal("table"), "concat", r.state.NewFunction(concatenate))
	if err := r.state.DoString(lua.Replay()); err != nil {
		return nil, err
	}
	r.decide = r.state.Get(-1)
	return r, nil
}

// Decide answers the batch as at the given time. The answers are valid until the next call.
func (r *Replay) Decide(now time.Time, batch *wire.Batch) ([]wire.Answer, error) {
	r.now, r.session.batch, r.session.reply.Answers = now, batch, r.session.reply.Answers[:0]
	r.call.reset()
	r.call.add(&r.session)
	r.state.SetGlobal("KEYS", list(r.state, r.call.hashes...))
	r.state.SetGlobal("ARGV", list(r.state, r.call.arguments()...))
	if err := r.state.CallByParam(golua.P{Fn: r.decide, NRet: 1, Protect: true}, golua.LNumber(now.UnixMicro())); err != nil {
		return nil, err
	}
	result := r.state.ToString(-1)
	r.state.Pop(1)
	if len(r.values) > r.sweepAt {
		// Records and headers alike start with their end.
		maps.DeleteFunc(r.values, func(_ storedField, record string) bool { return unpack(record[:clockSize]) <= now.UnixMicro() })
		r.sweepAt = max(minSweep, 2*len(r.values))
	}
	return r.session.reply.Answers, r.call.answer(result, []*Session{&r.session})
}

func list[Text string | []byte](l *golua.LState, items ...Text) *golua.LTable {
	table := l.CreateTable(len(items), 0)
	for _, item := range items {
		table.Append(golua.LString(item))
	}
	return table
}

// command is redis.call, for the commands that the script uses.
func (r *Replay) command(l *golua.LState) int {
	switch name := l.CheckString(1); name {
	case "TIME":
		// The script reads the clock once, as it loads. Each batch then brings its own time.
		l.Push(list(l, "0", "0"))
		return 1
	case "HMGET":
		values := l.CreateTable(l.GetTop()-2, 0)
		for i := 3; i <= l.GetTop(); i++ {
			var value golua.LValue = golua.LFalse
			if stored, found := r.values[fieldAt(l, i)]; found {
				value = golua.LString(stored)
			}
			values.Append(value)
		}
		l.Push(values)
		return 1
	case "HSET":
		for i := 3; i < l.GetTop(); i += 2 {
			r.values[fieldAt(l, i)] = l.CheckString(i + 1)
		}
	case "HDEL":
		for i := 3; i <= l.GetTop(); i++ {
			delete(r.values, fieldAt(l, i))
		}
	case "HSCAN":
		// Decide drops spent records itself, which is quicker.
		found := list(l, "0")
		found.Append(l.NewTable())
		l.Push(found)
		return 1
	case "PEXPIREAT":
	default:
		l.RaiseError("a replay has no command %s", name)
	}
	return 0
}

func fieldAt(l *golua.LState, i int) storedField {
	return storedField{l.CheckString(2), l.CheckString(i)}
}
