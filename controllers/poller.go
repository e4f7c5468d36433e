package controllers

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"weir.dev/weir/limiterd/cluster"
)

const (
	pollInterval = time.Second
	pollTimeout  = 2 * time.Second
)

// ackPoller asks every replica of limiterd for its sidecars' acknowledgements.
type ackPoller struct {
	view      *syncedView
	namespace string
	client    *http.Client
	log       *slog.Logger
	// changed is told of each namespace with news, and reachableChanged of news for all.
	changed          func(namespace string)
	reachableChanged func()

	// polled is closed after the first poll.
	polled chan struct{}

	// polling is held for a whole poll, and mu only briefly, so that readers never wait for limiterd.
	polling  sync.Mutex
	polledAt time.Time
	// failing names the replicas whose failure has been logged.
	failing map[string]bool

	mu    sync.Mutex
	state acks
}

func newAckPoller(view *syncedView, credentials *credentials, options Options) *ackPoller {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		own, err := credentials.poller.get()
		if err != nil {
			return nil, err
		}
		dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: pollTimeout}, Config: &tls.Config{
			MinVersion: tls.VersionTLS13, ServerName: cluster.LimiterdHost(options.Namespace),
			RootCAs: credentials.authority.Load().Pool, Certificates: []tls.Certificate{*own},
		}}
		return dialer.DialContext(ctx, network, address)
	}
	return &ackPoller{view: view, namespace: options.Namespace, log: options.Log, polled: make(chan struct{}), client: &http.Client{
		Timeout:   pollTimeout,
		Transport: &http.Transport{DialTLSContext: dial, IdleConnTimeout: 30 * time.Second},
	}}
}

func (p *ackPoller) run(ctx context.Context) {
	if p.view.await(ctx) != nil {
		return
	}
	p.refresh(ctx, 0)
	close(p.polled)
	// A turn is skipped if status has just asked for a poll of its own.
	wait.UntilWithContext(ctx, func(ctx context.Context) { p.refresh(ctx, pollInterval/2) }, pollInterval)
}

// await returns once the view is whole and limiterd has been asked. Before
// that, a new leader would take every sidecar for unconnected.
func (p *ackPoller) await(ctx context.Context) error {
	select {
	case <-p.polled:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (p *ackPoller) current() acks {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

// refresh polls, unless the last poll is younger than maxAge.
func (p *ackPoller) refresh(ctx context.Context, maxAge time.Duration) {
	p.polling.Lock()
	defer p.polling.Unlock()
	if time.Since(p.polledAt) < maxAge {
		return
	}
	answers := p.ask(ctx)
	if ctx.Err() != nil {
		return
	}
	p.polledAt = time.Now()
	before := p.current()
	next, changed := before.merge(answers, p.polledAt)
	p.mu.Lock()
	p.state = next
	p.mu.Unlock()
	for namespace := range changed {
		p.changed(namespace)
	}
	if next.reachable != before.reachable {
		p.reachableChanged()
	}
}

// ask returns the answers of the replicas. Those that are stopping still hold
// streams, and come first, so that a sidecar's new replica has the last word.
func (p *ackPoller) ask(ctx context.Context) (answers []cluster.Acks) {
	var stopping, running []*corev1.Pod
	for _, pod := range p.view.Pods(p.namespace, cluster.LimiterdLabels()) {
		switch {
		case !cluster.Live(pod):
		case pod.DeletionTimestamp != nil:
			stopping = append(stopping, pod)
		default:
			running = append(running, pod)
		}
	}
	replicas := slices.Concat(stopping, running)
	all, errs := make([]cluster.Acks, len(replicas)), make([]error, len(replicas))
	var requests sync.WaitGroup
	for i, pod := range replicas {
		requests.Go(func() { all[i], errs[i] = cluster.FetchAcks(ctx, p.client, pod.Status.PodIPs[0].IP) })
	}
	requests.Wait()

	failing := map[string]bool{}
	for i, pod := range replicas {
		if errs[i] == nil {
			answers = append(answers, all[i])
		} else if cluster.Ready(pod) && pod.DeletionTimestamp == nil {
			failing[pod.Name] = true
			if !p.failing[pod.Name] {
				p.log.Warn("cannot read acknowledgements", "pod", pod.Name, "error", errs[i])
			}
		}
	}
	p.failing = failing
	return answers
}
