package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	authenticationv1 "k8s.io/api/authentication/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"weir.dev/weir/internal/wire"
	"weir.dev/weir/limiterd"
)

const (
	serviceAccountPrefix = "system:serviceaccount:"
	podNameExtra         = "authentication.kubernetes.io/pod-name"
	podUIDExtra          = "authentication.kubernetes.io/pod-uid"
	// reviewPatience is how long a well-signed token waits for the API server's own verdict.
	reviewPatience = time.Second
)

// signatures are those that an API server may put on a ServiceAccount token.
var signatures = []jose.SignatureAlgorithm{jose.RS256, jose.ES256, jose.ES384, jose.ES512}

// Directory is a limiterd.Directory that knows a sidecar by its pod's token.
type Directory struct {
	*View
	// Client must be allowed to create TokenReviews.
	Client client.Writer
	// Audience is the only one accepted, so that a token made for any other use is worthless here.
	Audience string

	keys signingKeys
}

// Identify has the API server check the token, which must be bound to a pod.
// If the API server gives no verdict, its signature on the token will do.
func (d *Directory) Identify(ctx context.Context, hello wire.Hello) (limiterd.Peer, error) {
	// The claims only give the expiry, and spare the API server what is no token at all.
	var claims jwt.Claims
	token, err := jwt.ParseSigned(hello.Token, signatures)
	if err != nil || token.UnsafeClaimsWithoutVerification(&claims) != nil || claims.Expiry == nil {
		return limiterd.Peer{}, fmt.Errorf("a projected ServiceAccount token for the audience %s is required", d.Audience)
	}
	// The API server would allow a minute more.
	if expiry := claims.Expiry.Time(); !expiry.After(time.Now()) {
		return limiterd.Peer{}, fmt.Errorf("the token expired at %s: check the node's clock, and that its kubelet renews tokens", expiry.UTC().Format(time.RFC3339))
	}
	signedFor, signed := d.keys.vouch(token, d.Audience)
	if signed {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, reviewPatience)
		defer cancel()
	}
	review := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: hello.Token, Audiences: []string{d.Audience}}}
	if err := d.Client.Create(ctx, review); err != nil && signed {
		return signedFor, nil
	} else if err != nil {
		return limiterd.Peer{}, fmt.Errorf("the API server could not check the token: %w", err)
	}
	status := review.Status
	if !status.Authenticated || !slices.Contains(status.Audiences, d.Audience) {
		return limiterd.Peer{}, fmt.Errorf("the token is not valid for the audience %s: %s", d.Audience, status.Error)
	}
	account, isAccount := strings.CutPrefix(status.User.Username, serviceAccountPrefix)
	namespace, _, _ := strings.Cut(account, ":")
	name, uid := status.User.Extra[podNameExtra], status.User.Extra[podUIDExtra]
	if !isAccount || len(name) != 1 || len(uid) != 1 {
		return limiterd.Peer{}, errors.New("the token is not bound to a pod: use one from a projected volume")
	}
	return limiterd.Peer{Namespace: namespace, Pod: name[0], UID: uid[0], Expires: claims.Expiry.Time()}, nil
}
