package traffic

import "time"

// Delivery is one request that an app has received, as its ledger reports it.
type Delivery struct {
	At                  time.Time
	Path, Key, Body, IP string
}
