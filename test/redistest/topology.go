package redistest

import (
	"fmt"
	"strings"
	"testing"
)

// StartReplica runs a replica of primary, and waits until it has caught up.
func StartReplica(t testing.TB, primary *Server, config ...string) *Server {
	t.Helper()
	replica := Start(t, append(config, "replicaof 127.0.0.1 "+primary.Port)...)
	replica.Await("INFO replication", "master_link_status:up")
	return replica
}

// StartSentinel runs one Sentinel, which knows primary as "main" and is a quorum by itself.
// It returns once the Sentinel has found a replica to promote.
func StartSentinel(t testing.TB, primary *Server, config ...string) *Server {
	t.Helper()
	sentinel := Start(t, append([]string{
		"sentinel monitor main 127.0.0.1 " + primary.Port + " 1",
		"sentinel down-after-milliseconds main 2000", "sentinel failover-timeout main 3000",
	}, config...)...)
	sentinel.Await("SENTINEL REPLICAS main", "master-link-status ok")
	return sentinel
}

// StartCluster runs a Cluster of the given size. Its first node has every slot, for the test to move.
func StartCluster(t testing.TB, size int, config ...string) []*Server {
	t.Helper()
	nodes := make([]*Server, size)
	for i := range nodes {
		bus := FreePort(t)
		nodes[i] = Start(t, append([]string{"cluster-enabled yes", "cluster-port " + bus, "cluster-allow-replica-migration no"}, config...)...)
		nodes[i].Do("CLUSTER SET-CONFIG-EPOCH %d", i+1)
		for _, earlier := range nodes[:i] {
			earlier.Do("CLUSTER MEET 127.0.0.1 %s %s", nodes[i].Port, bus)
		}
	}
	nodes[0].Do("CLUSTER ADDSLOTSRANGE 0 16383")
	for _, node := range nodes {
		node.Await("CLUSTER INFO", "cluster_state:ok")
		Eventually(t, func() error {
			if known := node.Do("CLUSTER NODES"); strings.Count(known, " connected") != size || strings.Contains(known, "handshake") {
				return fmt.Errorf("the nodes have not met:\n%s", known)
			}
			return nil
		})
	}
	return nodes
}
