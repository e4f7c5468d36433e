package store

import (
	"context"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"weir.dev/weir/internal/nonblock"
)

const (
	// longestCall is a backstop: each call has a deadline of its own.
	longestCall = 15 * time.Second
	// longestLookup bounds what the library asks by itself, so that a frozen node does not hide a failover.
	longestLookup = time.Second
	// longestIdle retires the connections that a restart of Redis may have broken unnoticed, as each would fail a batch.
	longestIdle = 3 * time.Second
	// migrationPause is the wait while a call's keys lie on two shards.
	migrationPause = 10 * time.Millisecond
)

// The library logs each failed dial; its callers report a fault once.
func init() { logging.Disable() }

// connection is a client for one server, for the primary that Sentinels name, or for a Cluster.
type connection struct {
	redis.UniversalClient
	// cluster is the same client, or nil if it is not for a Cluster.
	cluster *redis.ClusterClient
	access  access
	address string
}

func connect(a access) (*connection, error) {
	config, err := a.locate()
	if err != nil {
		return nil, err
	}
	config.MaxRetries = -1
	config.DialerRetries = 1
	config.ConnMaxIdleTime = longestIdle
	config.ContextTimeoutEnabled = true
	config.ReadTimeout, config.WriteTimeout = longestCall, longestCall
	// RESP2 spares a look for pushed messages on every call.
	config.Protocol = 2
	config.DisableIdentity = true
	config.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	c := &connection{access: a, address: strings.Join(config.Addrs, ",")}
	if !config.IsClusterMode {
		c.UniversalClient = redis.NewUniversalClient(&config.UniversalOptions)
		c.AddHook(tuning{})
		return c, nil
	}
	options := config.Cluster()
	// Routing policies would ask each server for its commands, which takes a wider ACL.
	options.DisableRoutingPolicies = true
	c.cluster = redis.NewClusterClient(options)
	c.cluster.OnNewNode(func(node *redis.Client) { node.AddHook(tuning{}) })
	c.UniversalClient = c.cluster
	return c, nil
}

// script is Lua and the SHA-1 by which Redis knows it.
type script struct{ source, digest string }

func newScript(source string) script { return script{source, redis.NewScript(source).Hash()} }

// sentOnce keeps the library from repeating a command whose reply was lost: it may have
// run, and would charge twice. MOVED and ASK are still followed.
type sentOnce struct{ *redis.Cmd }

func (sentOnce) NoRetry() bool { return true }

// run calls a script. It is sent again only when Redis says that it did not run.
func (c *connection) run(ctx context.Context, s script, keys []string, args ...[]byte) (string, error) {
	words := append(make([]any, 0, 3+len(keys)+len(args)), "evalsha", s.digest, len(keys))
	for i := range keys {
		words = append(words, &keys[i]) // A pointer is boxed with no allocation.
	}
	for _, arg := range args {
		words = append(words, arg)
	}
	for {
		command := redis.NewCmd(ctx, words...)
		command.SetFirstKeyPos(3)
		switch err := c.Process(ctx, sentOnce{command}); {
		case err == nil:
			return command.Text()
		case redis.HasErrorPrefix(err, "NOSCRIPT") && words[0] == "evalsha":
			words[0], words[1] = "eval", s.source
		case redis.IsTryAgainError(err) && ctx.Err() == nil:
			time.Sleep(migrationPause)
		default:
			return "", c.failed(ctx, err)
		}
	}
}

func (c *connection) failed(ctx context.Context, err error) error {
	fix := ""
	switch _, moved := redis.IsMovedError(err); {
	case moved && c.cluster == nil:
		fix = "; it is a Cluster, so start its URL with redis+cluster://"
	case redis.IsOOMError(err):
		fix = "; it is full, so raise its maxmemory"
	case redis.IsAuthError(err):
		fix = "; correct the user and password"
	case c.cluster != nil:
		// The shard may have a new primary.
		c.cluster.ReloadState(ctx)
	}
	return fmt.Errorf("cannot use Redis at %s: %w%s", c.address, err, fix)
}

// shardOf names the server that holds a key.
func (c *connection) shardOf(ctx context.Context, key string) string {
	if primary, err := c.cluster.MasterForKey(ctx, key); err == nil {
		return primary.Options().Addr
	}
	return ""
}

// tuning makes a server's connections cheaper to use, and bounds the library's own lookups.
type tuning struct{}

func (tuning) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := next(ctx, network, address)
		return nonblock.Wrap(conn), err
	}
}

func (tuning) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (tuning) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		if command.Name() != "cluster" {
			return next(ctx, command)
		}
		ctx, cancel := context.WithTimeout(ctx, longestLookup)
		defer cancel()
		return next(ctx, command)
	}
}
