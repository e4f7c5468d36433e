package quota

import (
	"runtime"
	"time"

	"weir.dev/weir/internal/nonblock"
)

const (
	// crowd is the size of batch from which more requests are likely on their way.
	crowd = 4
	// A yield that takes longer than idleYield has let other work run.
	idleYield = 20 * time.Microsecond
	// longestGather bounds what gathering adds to a request's wait.
	longestGather = time.Millisecond
)

// gatherer holds a batch back for as long as the sidecar has other work to do, which is likely
// to add to it. A batch costs much the same whatever its size, and a request that would wait
// for the processor anyway loses little. It never sleeps, so an idle sidecar sends at once.
type gatherer struct {
	yielder *nonblock.Yielder
	// usual is about the size of the recent batches.
	usual int
}

func (g *gatherer) gather() {
	runtime.Gosched()
	if g.usual < crowd || g.yielder == nil {
		return
	}
	for start, spent := time.Now(), time.Duration(0); spent < longestGather; {
		g.yielder.Yield()
		before := spent
		if spent = time.Since(start); spent-before < idleYield {
			return
		}
	}
}

func (g *gatherer) sent(requests int) { g.usual = max(requests, g.usual*3/4) }
