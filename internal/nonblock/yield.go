package nonblock

import (
	"os"
	"runtime"
	"syscall"
)

// Yielder lets one goroutine step back behind all the work that has arrived. runtime.Gosched
// steps behind only what the scheduler knows of, which is not what still waits in the sockets.
// So it rings a socket of its own, and is woken by the next look at them all.
type Yielder struct {
	// bell is the end that is read, through raw, and rope the end that is written.
	bell   *os.File
	raw    syscall.RawConn
	rope   int
	rung   bool
	buffer [1]byte
	step   func(fd uintptr) bool
}

// NewYielder returns a Yielder, which must be closed.
func NewYielder() (*Yielder, error) {
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, err
	}
	_ = syscall.SetNonblock(ends[0], true) // It fails only for a descriptor that is not open.
	y := &Yielder{bell: os.NewFile(uintptr(ends[0]), "yield"), rope: ends[1]}
	y.step = y.ring
	y.raw, err = y.bell.SyscallConn()
	return y, err
}

// Yield returns once every goroutine whose socket is ready has had a turn.
func (y *Yielder) Yield() {
	y.rung = false
	_ = y.raw.Read(y.step) // With a fault there is only no yield.
	runtime.Gosched()
}

func (y *Yielder) ring(bell uintptr) bool {
	if y.rung {
		_, _ = read(bell, y.buffer[:])
		return true
	}
	_, err := write(uintptr(y.rope), y.buffer[:])
	y.rung = true
	return err != nil
}

// Close frees the sockets.
func (y *Yielder) Close() {
	_, _ = y.bell.Close(), syscall.Close(y.rope)
}
