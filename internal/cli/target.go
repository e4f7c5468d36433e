package cli

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"weir.dev/weir/internal/dryrun"
	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/sidecar/match"
)

// target is the Service and port that requests are taken to reach.
type target struct{ service, port string }

func (t *target) addFlags(command *cobra.Command) {
	command.Flags().StringVar(&t.service, "service", "", "the Service's `NAME`, if the policies target several")
	command.Flags().StringVar(&t.port, "port", "", "the Service's targetPort, to leave out the policies of other ports")
}

func (t *target) table(services []snapshot.Service) (*match.Table, error) {
	var names []string
	var chosen []snapshot.Service
	for _, service := range services {
		name := service.Namespace + "/" + service.Name
		names = append(names, name)
		if t.service == "" || t.service == service.Name || t.service == name {
			chosen = append(chosen, service)
		}
	}
	if len(chosen) != 1 {
		return nil, fmt.Errorf("pick one of the Services that have a policy with --service: %s", strings.Join(names, ", "))
	}
	port := snapshot.Port{Name: t.port}
	if number, err := strconv.ParseUint(t.port, 10, 16); err == nil {
		port = snapshot.Port{Number: uint16(number)}
	}
	return dryrun.Table(chosen[0], port), nil
}
