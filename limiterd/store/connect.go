package store

import (
	"cmp"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"
)

// longestCall is a backstop: each call has a deadline of its own.
const longestCall = 15 * time.Second

// errURL does not quote the URL or the parser's error, as either may show the password.
var errURL = errors.New("the Redis URL is not valid: write redis://HOST:PORT, or rediss:// for TLS, and percent-encode the password")

// The library logs each failed dial; its callers report a fault once.
func init() { logging.Disable() }

func connect(options Options) (client redis.UniversalClient, address string, err error) {
	config, err := redis.ParseURL(options.URL)
	if err != nil {
		return nil, "", errURL
	}
	config.Password = cmp.Or(options.Password, config.Password)
	// A script whose reply was lost may have run, and a second one would charge twice.
	config.MaxRetries = -1
	config.DialerRetries = 1
	config.ContextTimeoutEnabled = true
	config.ReadTimeout, config.WriteTimeout = longestCall, longestCall
	// RESP2 spares a look for pushed messages on every call.
	config.Protocol = 2
	config.DisableIdentity = true
	config.MaintNotificationsConfig = &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
	return redis.NewClient(config), config.Addr, nil
}
