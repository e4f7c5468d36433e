// Package files serves sidecars from policy files instead of a cluster. It checks no
// identity: whoever reaches limiterd may ask for any Service.
package files

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"strings"
	"sync/atomic"

	"weir.dev/weir/internal/policyfile"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd"
)

// Directory is a limiterd.Directory of the last good content of some files.
type Directory struct {
	paths   []string
	log     *slog.Logger
	current atomic.Pointer[version]
}

// version is one good reading of the files.
type version struct {
	services []snapshot.Service
	files    map[string]policyfile.File
	listing  listing
	replaced chan struct{}
}

// Open reads files and directories, all of which must be free of faults.
func Open(paths []string, log *slog.Logger) (*Directory, error) {
	found, err := list(paths)
	if err != nil {
		return nil, err
	}
	first, err := (&version{}).next(found)
	if err != nil {
		return nil, err
	}
	d := &Directory{paths: paths, log: log}
	d.current.Store(first)
	return d, nil
}

// Service finds a snapshot by NAME or NAMESPACE/NAME. The name may be empty if there is only one.
func (d *Directory) Service(name string) (snapshot.Service, error) {
	var matches []snapshot.Service
	var all []string
	for _, service := range d.current.Load().services {
		qualified := service.Namespace + "/" + service.Name
		all = append(all, qualified)
		if name == "" || name == service.Name || name == qualified {
			matches = append(matches, service)
		}
	}
	if len(matches) == 1 {
		return matches[0], nil
	}
	problem := "the policies target several Services"
	if len(matches) == 0 {
		problem = fmt.Sprintf("no policy targets a Service %q", name)
	}
	return snapshot.Service{}, fmt.Errorf("%s: set --service to one of %s", problem, strings.Join(all, ", "))
}

// Identify picks the Service that the sidecar names.
func (d *Directory) Identify(_ context.Context, hello wire.Hello) (limiterd.Peer, error) {
	service, err := d.Service(hello.Service)
	return limiterd.Peer{Namespace: service.Namespace, Service: service.Name}, err
}

// Follow sends the Service's snapshot after each reload, or none once no policy targets it.
func (d *Directory) Follow(ctx context.Context, peer limiterd.Peer, send func(snapshot.Assignment) error) error {
	for {
		current := d.current.Load()
		var assignment snapshot.Assignment
		for _, service := range current.services {
			if service.Namespace == peer.Namespace && service.Name == peer.Service {
				assignment.Services = []snapshot.Service{service}
			}
		}
		if err := send(assignment); err != nil {
			return err
		}
		select {
		case <-current.replaced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Caller names no pod, as there are none.
func (d *Directory) Caller(addr netip.Addr) wire.Caller {
	return wire.Caller{Addr: addr}
}
