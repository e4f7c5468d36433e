package compile

import (
	"encoding/json"
	"net/url"

	"github.com/go-jose/go-jose/v4"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

func (c *compiler) jwt() *snapshot.JWT {
	at, spec := specPath.Child("jwt"), c.policy.Spec.JWT
	switch {
	case spec == nil:
		if c.needsJWT != nil {
			c.required(at, c.needsJWT.String()+" reads a claim, so say how tokens are verified: "+
				"jwt: {issuer: ..., audiences: [...], jwksURI: ...}, or jwt: {verifiedUpstream: true} behind a proxy that verifies them")
		}
		return nil
	case spec.VerifiedUpstream:
		if spec.Issuer != "" || len(spec.Audiences) > 0 || spec.JWKSURI != "" || spec.JWKS != "" {
			c.forbidden(at.Child("verifiedUpstream"), "it turns verification off: remove it, or remove issuer, audiences, jwksURI and jwks")
		}
	default:
		c.verifier(at, spec)
	}
	return (*snapshot.JWT)(spec.DeepCopy())
}

func (c *compiler) verifier(at *field.Path, spec *v1alpha1.JWT) {
	if spec.Issuer == "" {
		c.required(at.Child("issuer"), "set it to the iss claim of your tokens")
	}
	if len(spec.Audiences) == 0 {
		c.required(at.Child("audiences"), "list the aud claims that your service accepts")
	}
	switch {
	case spec.JWKSURI != "" && spec.JWKS != "":
		c.forbidden(at.Child("jwks"), "set only one of jwksURI and jwks")
	case spec.JWKSURI != "":
		if uri, err := url.Parse(spec.JWKSURI); err != nil || uri.Hostname() == "" || (uri.Scheme != "https" && uri.Scheme != "http") {
			c.invalid(at.Child("jwksURI"), spec.JWKSURI, "use a URL such as https://auth.example.com/.well-known/jwks.json")
		}
	case spec.JWKS != "":
		c.keySet(at.Child("jwks"), spec.JWKS)
	default:
		c.required(at.Child("jwksURI"), "set jwksURI to where the issuer publishes its keys, or put them in jwks")
	}
}

// keySet leaves the text out of its errors, as it may hold a private key.
func (c *compiler) keySet(at *field.Path, text string) {
	var set jose.JSONWebKeySet
	if err := json.Unmarshal([]byte(text), &set); err != nil || len(set.Keys) == 0 {
		c.errs = append(c.errs, field.Invalid(at, field.OmitValueType{}, `use a JSON Web Key Set with at least one RSA, EC or Ed25519 key: {"keys": [...]}`))
		return
	}
	for _, key := range set.Keys {
		if !key.IsPublic() {
			c.forbidden(at, "it holds a private or shared key, which all who can read the policy or a pod would see: list public keys only")
			return
		}
	}
}
