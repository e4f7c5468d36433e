package pod

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"weir.dev/weir/sidecar/pod/stamp"
)

const reportEvery = 5 * time.Second

// Init installs the redirect, unless the node agent does, and returns once the
// sidecar has seen it work and is serving. It never gives up, since a pod that
// may not restart would fail for good.
func Init(ctx context.Context, settings stamp.Settings, log *slog.Logger) error {
	if settings.NodeAgent {
		log.Info("Weir's node agent on this node installs the redirect")
	} else if err := settings.Install(nil, log); err != nil {
		return err
	}
	for reported := time.Now(); ; {
		why := askReady(ctx, settings)
		if why == nil {
			return nil
		}
		if time.Since(reported) > reportEvery {
			log.Warn("holding the app back", "cause", why)
			reported = time.Now()
		}
		if pause(ctx) != nil {
			return fmt.Errorf("stopped before the sidecar was ready: %w", why)
		}
	}
}

func askReady(ctx context.Context, settings stamp.Settings) error {
	ctx, cancel := context.WithTimeout(ctx, reportEvery)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d%s", settings.AdminPort, stamp.ReadyPath), nil)
	if err != nil {
		return err
	}
	request.Header.Set(stamp.SecretHeader, settings.Secret)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return nil
	}
	why, _ := io.ReadAll(response.Body)
	return errors.New(strings.TrimSpace(string(why)))
}
