package cluster

import (
	"context"
	"encoding/json"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"k8s.io/client-go/rest"

	"weir.dev/weir/limiterd"
)

const (
	// keysPath is open to every ServiceAccount, through the default role system:service-account-issuer-discovery.
	keysPath  = "/openid/v1/jwks"
	keysEvery = time.Minute
)

// signingKeys are the API server's public keys, kept so that a sidecar can reconnect while it is down.
type signingKeys struct {
	set atomic.Pointer[jose.JSONWebKeySet]
}

// follow keeps the last keys that it could read, until ctx ends.
func (k *signingKeys) follow(ctx context.Context, api rest.Interface, log *slog.Logger) {
	for first := true; ; first = false {
		var set jose.JSONWebKeySet
		body, err := api.Get().AbsPath(keysPath).SetHeader("Accept", "application/jwk-set+json").Timeout(keysEvery).DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(body, &set)
		}
		if err == nil {
			k.set.Store(&set)
		} else if first && ctx.Err() == nil {
			log.Warn("cannot read the API server's public keys; until that works, sidecars can connect only while it answers", "path", keysPath, "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(keysEvery):
		}
	}
}

// vouch returns the pod that the API server signed the token for. Whether that pod still exists is for Follow to find.
func (k *signingKeys) vouch(token *jwt.JSONWebToken, audience string) (_ limiterd.Peer, signed bool) {
	var claims struct {
		jwt.Claims
		Bound struct {
			Namespace string `json:"namespace"`
			Pod       struct {
				Name string `json:"name"`
				UID  string `json:"uid"`
			} `json:"pod"`
		} `json:"kubernetes.io"`
	}
	set := k.set.Load()
	if set == nil || token.Claims(set, &claims) != nil || claims.Validate(jwt.Expected{AnyAudience: jwt.Audience{audience}}) != nil {
		return limiterd.Peer{}, false
	}
	pod := claims.Bound.Pod
	return limiterd.Peer{Namespace: claims.Bound.Namespace, Pod: pod.Name, UID: pod.UID, Expires: claims.Expiry.Time()}, pod.UID != ""
}
