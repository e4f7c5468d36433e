package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/alicebob/miniredis/v2/server"

	"weir.dev/weir/lua"
)

// stillRedis has a clock that moves only in nextSecond, so that a slow machine ends no window early.
func stillRedis(t *testing.T) (url string, nextSecond func()) {
	t.Helper()
	redis, now := miniredis.RunT(t), time.Now()
	redis.SetTime(now)
	// Reached by URL it passes for a real Redis, so it is handed what it lacks here.
	redis.Server().SetPreHook(func(_ *server.Peer, command string, args ...string) bool {
		if command == "EVAL" {
			args[0] = lua.Embedded + args[0]
		}
		return false
	})
	return "redis://" + redis.Addr(), func() {
		now = now.Add(time.Second)
		redis.SetTime(now)
		time.Sleep(time.Second) // Sidecars remember refusals by their own clocks.
	}
}

func TestSampleLogin(t *testing.T) {
	t.Parallel()
	redis, nextSecond := stillRedis(t)
	w := start(t, "-f", sample("login"), "--redis", redis)
	first, second := w.from(firstAddress), w.from(secondAddress)
	refusal := first.expect("POST /login", 1, 1)
	if refusal.header.Get("Retry-After") != "1" || refusal.header.Get("Content-Type") != "application/problem+json" || !strings.Contains(refusal.body, "login-1s") {
		t.Errorf("the refusal is %+v", refusal)
	}
	first.expect("POST //LOGIN/?again", 0, 1)
	second.expect("POST /login", 1, 1)
	first.expect("GET /login", 3, 0)
	first.expect("POST /loginhelp", 3, 0)
	nextSecond()
	first.expect("POST /login", 1, 1)
}

func TestSampleIPBudget(t *testing.T) {
	t.Parallel()
	w := start(t, "-f", sample("ip-budget"))
	first := w.from(firstAddress)
	first.expect("GET /search", 6, 0)
	first.expect("GET /products/7", 4, 1)
	first.expect("GET /search", 0, 1)
	first.expect("GET /about", 1, 0)
	w.from(secondAddress).expect("GET /products/7", 10, 1)
}

func twoServices(t *testing.T, name string) (orders, billing *instance, nextSecond func()) {
	t.Helper()
	redis, nextSecond := stillRedis(t)
	args := []string{"-f", sample(name), "--redis", redis, "--service"}
	return start(t, append(args, "orders")...), start(t, append(args, "billing")...), nextSecond
}

func TestSampleSharedKey(t *testing.T) {
	t.Parallel()
	orders, billing, nextSecond := twoServices(t, "shared-key")
	orders.from(firstAddress).expect("GET /api/orders", 3, 0)
	billing.from(secondAddress).expect("GET /api/invoices", 2, 1)
	orders.from(firstAddress).expect("GET /api/orders", 0, 1)

	nextSecond()
	billing.from(firstAddress).expect("GET /api/invoices", 5, 1)
}

func TestSampleSharedKeyPerIP(t *testing.T) {
	t.Parallel()
	orders, billing, _ := twoServices(t, "shared-key-per-ip")
	orders.from(firstAddress).expect("GET /api/orders", 3, 0)
	billing.from(firstAddress).expect("GET /api/invoices", 2, 1)
	billing.from(secondAddress).expect("GET /api/invoices", 4, 0)
	orders.from(secondAddress).expect("GET /api/orders", 1, 1)
}

func TestSamplePerRoute(t *testing.T) {
	t.Parallel()
	w := start(t, "-f", sample("per-route"))
	first, second := w.from(firstAddress), w.from(secondAddress)
	first.expect("GET /reports/sales", 2, 0)
	second.expect("GET /reports/stock", 1, 1)
	second.expect("GET /export", 2, 1)
	first.expect("GET /export", 0, 1)
}

func TestSamplePerURI(t *testing.T) {
	t.Parallel()
	c := start(t, "-f", sample("per-uri")).from(firstAddress)
	refusal := c.expect("GET /accessLimit/a", 4, 1)
	if refusal.body != "请求过于频繁，请稍后再试" || refusal.header.Get("Content-Type") != "text/plain; charset=utf-8" {
		t.Errorf("the refusal is %+v", refusal)
	}
	c.expect("GET /accessLimit/%61?page=2", 0, 1)
	c.expect("GET /accessLimit/a/b", 4, 1)
	c.expect("GET /other", 5, 0)
}
