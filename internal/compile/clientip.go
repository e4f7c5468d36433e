package compile

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/validation"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

func (c *compiler) clientIP() snapshot.ClientIP {
	at, spec := specPath.Child("clientIP"), c.policy.Spec.ClientIP
	if spec == nil {
		if c.needsClientIP != nil {
			c.required(at, c.needsClientIP.String()+" uses the client's address, so say where it is read: "+
				"clientIP: {source: Connection} if clients connect directly, or "+
				"clientIP: {source: Header, trustedProxies: {cidrs: [10.0.0.0/8], namespaces: [ingress]}} behind an ingress or proxy")
		}
		return snapshot.ClientIP{}
	}
	if spec.Source == v1alpha1.ClientIPConnection {
		if spec.Header != "" || spec.TrustedProxies != nil {
			c.forbidden(at.Child("source"), "Connection reads no header: set source to Header, or remove header and trustedProxies")
		}
		return snapshot.ClientIP{}
	}
	compiled := snapshot.ClientIP{Header: c.headerName(at.Child("header"), cmp.Or(string(spec.Header), "X-Forwarded-For"))}
	at, trusted := at.Child("trustedProxies"), spec.TrustedProxies
	if trusted == nil || len(trusted.CIDRs)+len(trusted.Namespaces) == 0 {
		c.required(at, "anyone can write that header, so name the proxies to believe: {cidrs: [10.0.0.0/8]} or {namespaces: [ingress]}")
		return compiled
	}
	for i, cidr := range trusted.CIDRs {
		compiled.TrustedCIDRs = append(compiled.TrustedCIDRs, c.cidr(at.Child("cidrs").Index(i), cidr))
	}
	for i, namespace := range trusted.Namespaces {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			c.invalid(at.Child("namespaces").Index(i), namespace, "use the name of a namespace: lower-case letters, digits and -")
		}
	}
	compiled.TrustedNamespaces = trusted.Namespaces
	return compiled
}
