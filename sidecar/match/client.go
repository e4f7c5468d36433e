package match

import (
	"bytes"
	"net/netip"
	"slices"

	"weir.dev/weir/internal/snapshot"
)

// maxHops bounds the proxies that are followed, as each may cost a question to limiterd.
const maxHops = 32

// sharedSpace is carrier-grade NAT's range, from which many clusters number their pods.
var sharedSpace = netip.MustParsePrefix("100.64.0.0/10")

// Client returns the client's address: from a trusted peer the rightmost untrusted entry of
// the header, or the leftmost if all are trusted, and otherwise the peer's.
func (r *Request) Client(config *snapshot.ClientIP, facts Facts) netip.Addr {
	client, hops := r.Peer, 0
	if config.Header == "" {
		return client
	}
	for i := len(r.Fields) - 1; i >= 0; i-- {
		if !r.Fields[i].Is(config.Header) {
			continue
		}
		for list := r.Fields[i].Value; len(list) > 0; {
			comma := bytes.LastIndexByte(list, ',')
			entry := bytes.TrimSpace(list[comma+1:])
			list = list[:max(comma, 0)]
			if len(entry) == 0 {
				continue
			}
			hops++
			if hops > maxHops || !r.trusts(config, client, facts) {
				return client
			}
			if config.Header == "forwarded" {
				entry = forwardedFor(entry)
			}
			next, valid := parseAddress(entry)
			if !valid {
				return client
			}
			client = next
		}
	}
	return client
}

func (r *Request) trusts(config *snapshot.ClientIP, addr netip.Addr, facts Facts) bool {
	if slices.ContainsFunc(config.TrustedCIDRs, func(cidr netip.Prefix) bool { return cidr.Contains(addr) }) {
		return true
	}
	return len(config.TrustedNamespaces) > 0 && (addr == r.Peer || r.mayBePod(addr)) &&
		slices.Contains(config.TrustedNamespaces, facts.Caller(addr).Namespace)
}

// mayBePod spares limiterd a question about every address on the internet. Pods with
// public addresses are taken to share the first quarter of ours: a /8, or a /32 in IPv6.
func (r *Request) mayBePod(addr netip.Addr) bool {
	nearby, _ := r.Local.Prefix(r.Local.BitLen() / 4)
	return addr.IsPrivate() || sharedSpace.Contains(addr) || nearby.Contains(addr)
}

// Counted returns the address under which a client counts. One IPv6 subscriber has a whole
// /64 to pick from, but so have all the pods of a node.
func (r *Request) Counted(client netip.Addr, facts Facts) netip.Addr {
	if !client.Is6() || (r.mayBePod(client) && facts.Caller(client).Namespace != "") {
		return client
	}
	return netip.PrefixFrom(client, 64).Masked().Addr()
}

// forwardedFor returns the for parameter of one element of RFC 7239's header.
func forwardedFor(element []byte) []byte {
	for pair := range bytes.SplitSeq(element, []byte(";")) {
		if name, value, _ := bytes.Cut(pair, []byte("=")); EqualFold(bytes.TrimSpace(name), "for") {
			return value
		}
	}
	return nil
}

func parseAddress(entry []byte) (netip.Addr, bool) {
	entry = bytes.Trim(entry, "\" \t")
	if bytes.HasPrefix(entry, []byte("[")) || bytes.Count(entry, []byte(":")) == 1 {
		entry = hostname(entry)
	}
	addr, err := netip.ParseAddr(string(entry))
	return addr.Unmap().WithZone(""), err == nil
}
