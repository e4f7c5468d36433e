package h1

import (
	"errors"
	"io"
	"os"
	"time"
)

// farewell is how long a client may go on sending after the app has closed.
const farewell = 5 * time.Second

// hangUp takes no more from the client. The responses that are due still reach it.
func (c *conn) hangUp() {
	c.mu.Lock()
	app := c.app
	c.unseen = false
	c.mu.Unlock()
	if app == nil {
		c.Client.CloseWrite()
	} else {
		app.CloseWrite()
	}
	c.Client.Drain()
}

// clientEnded passes on the end of the client's bytes, as it came: an orderly close or a failure.
func (c *conn) clientEnded(err error) {
	c.mu.Lock()
	app, appEnded := c.app, c.appEnded
	c.lastApp = true
	c.mu.Unlock()
	timedOut := errors.Is(err, os.ErrDeadlineExceeded)
	switch {
	case app == nil:
	case timedOut || errors.Is(err, io.EOF):
		app.CloseWrite()
	default:
		app.Reset()
	}
	if timedOut && appEnded {
		c.Client.Drain()
	}
}

// endApp passes on the end of the app's bytes.
func (c *conn) endApp(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A reset that follows whole responses is not passed on, as it could destroy the last of them.
	if errors.Is(err, io.EOF) || (c.spokeHTTP && len(c.queue) == 0) {
		c.Client.CloseWrite()
	} else {
		c.Client.Reset()
		c.app.Reset()
	}
	if c.spokeHTTP {
		c.Client.ReadWithin(farewell)
	}
	c.appEnded = true
	c.dropQueue()
}
