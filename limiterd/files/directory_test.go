package files

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
)

func policy(namespace, service string, count int) string {
	return fmt.Sprintf(`---
apiVersion: weir.dev/v1alpha1
kind: RateLimitPolicy
metadata: {name: %[2]s, namespace: %[1]q}
spec:
  targetRefs: [{name: %[2]s}]
  routes:
  - name: all
    limits:
    - period: 1m
      count: %[3]d
`, namespace, service, count)
}

func shop(count int) string { return policy("", "shop", count) }

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))
}

// follower is a sidecar of the Service shop. It runs in a synctest bubble, whose clock only sleeping moves.
type follower struct {
	t *testing.T
	// counts has the limit's count in each assignment not yet expected, or -1 for no limit.
	counts chan int64
	log    strings.Builder
}

func follow(t *testing.T, paths ...string) *follower {
	t.Helper()
	f := &follower{t: t, counts: make(chan int64, 100)}
	directory, err := Open(paths, slog.New(slog.NewTextHandler(&f.log, nil)))
	check(t, err)
	peer, err := directory.Identify(t.Context(), wire.Hello{Service: "shop"})
	check(t, err)
	go directory.Run(t.Context())
	go func() {
		err := directory.Follow(t.Context(), peer, func(assignment snapshot.Assignment) error {
			count := int64(-1)
			for limit := range assignment.Limits() {
				count = limit.Count
			}
			f.counts <- count
			return nil
		})
		if !errors.Is(err, context.Canceled) {
			t.Errorf("Follow ended with %v", err)
		}
	}()
	return f
}

// expect waits a second, in which exactly these counts must have come.
func (f *follower) expect(after string, want ...int64) {
	f.t.Helper()
	time.Sleep(time.Second)
	synctest.Wait()
	var got []int64
	for len(f.counts) > 0 {
		got = append(got, <-f.counts)
	}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		f.t.Fatalf("after %s the sidecar got counts %v, want %v; log:\n%s", after, got, want, &f.log)
	}
}

func TestEditsAreLoadedAndFaultsAreNot(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		write(t, "shop.yaml", shop(1))
		write(t, "cart.yaml", policy("", "cart", 7))
		f := follow(t, "shop.yaml", "cart.yaml")
		f.expect("the start", 1)

		write(t, "shop.yaml", shop(20))
		f.expect("an edit", 20)

		write(t, "new", shop(30))
		check(t, os.Rename("new", "shop.yaml"))
		f.expect("a rename", 30)

		write(t, "shop.yaml", shop(-40))
		f.expect("a mistake")
		if got := strings.Count(f.log.String(), "shop.yaml:11: spec.routes[0].limits[0].count"); got != 1 {
			t.Errorf("the mistake was logged %d times, want once:\n%s", got, &f.log)
		}

		write(t, "shop.yaml", "")
		f.expect("emptying")
		check(t, os.Remove("shop.yaml"))
		f.expect("a deletion")
		write(t, "shop.yaml", shop(5))
		f.expect("a repair", 5)

		write(t, "shop.yaml", "# no more\n")
		f.expect("dropping the policy", -1)
	})
}

func TestFileIsNotReadWhileItGrows(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		write(t, "shop.yaml", shop(1))
		f := follow(t, "shop.yaml")
		f.expect("the start", 1)
		text := shop(123456789)
		for end := range len(text) + 1 {
			write(t, "shop.yaml", text[:end])
			time.Sleep(pollInterval * 3 / 4)
		}
		f.expect("a slow write", 123456789)
	})
}

func TestDirectoryFollowsNewFilesAndSwappedLinks(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		// The layout of a mounted ConfigMap.
		write(t, "d/..1/shop.yaml", shop(1))
		write(t, "d/..2/shop.yaml", shop(2))
		check(t, os.Symlink("..1", "d/..data"), os.Symlink("..data/shop.yaml", "d/shop.yaml"))
		f := follow(t, "d")
		f.expect("the start", 1)

		check(t, os.Symlink("..2", "d/..new"), os.Rename("d/..new", "d/..data"))
		f.expect("a swap", 2)

		check(t, os.Remove("d/shop.yaml"))
		write(t, "d/more/shop.yml", shop(3))
		f.expect("a move", 3)
	})
}

func TestPipeIsReadOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	out, in, err := os.Pipe()
	check(t, err)
	defer out.Close()
	_, err = in.WriteString(shop(1))
	check(t, err, in.Close())
	synctest.Test(t, func(t *testing.T) {
		write(t, "cart.yaml", policy("", "cart", 7))
		f := follow(t, fmt.Sprintf("/dev/fd/%d", out.Fd()), "cart.yaml")
		f.expect("the start", 1)
		write(t, "cart.yaml", policy("", "cart", 80))
		f.expect("an edit of another file", 1)
	})
}

func TestIdentify(t *testing.T) {
	several := shop(1) + policy("prod", "shop", 1) + policy("prod", "cart", 1)
	for _, c := range []struct{ text, service, want string }{
		{shop(1), "", "default/shop"},
		{shop(1), "cart", `no policy targets a Service "cart": set --service to one of default/shop`},
		{several, "cart", "prod/cart"},
		{several, "prod/shop", "prod/shop"},
		{several, "", "the policies target several Services: set --service to one of default/shop, prod/cart, prod/shop"},
		{several, "shop", "the policies target several Services: set --service to one of default/shop, prod/cart, prod/shop"},
	} {
		path := filepath.Join(t.TempDir(), "policies.yaml")
		write(t, path, c.text)
		directory, err := Open([]string{path}, slog.New(slog.DiscardHandler))
		check(t, err)
		peer, err := directory.Identify(t.Context(), wire.Hello{Service: c.service})
		got := peer.Namespace + "/" + peer.Service
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("--service %q gave %q, want %q", c.service, got, c.want)
		}
	}
}
