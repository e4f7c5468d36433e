package redirect

import (
	"fmt"
	"log/slog"
	"os"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// Install puts the rules in the network namespace, or in the caller's if that is
// nil. It replaces any earlier ones in one step, which open connections survive.
func (r Rules) Install(namespace *os.File, log *slog.Logger) error {
	full := replaceTable(namespace, r.chains(r.redirectOpenPorts()))
	if full == nil {
		return nil
	}
	// Some kernels are built without the socket and reject expressions.
	if err := replaceTable(namespace, r.chains([]rule{r.redirect()})); err != nil {
		return fmt.Errorf("cannot install the redirect: %w; it needs NET_ADMIN, and nftables with NAT in Linux 5.2 or later", err)
	}
	log.Warn("this kernel cannot refuse connections to closed ports, so they will be accepted and then closed", "cause", full)
	return nil
}

type rule = []expr.Any

type chain struct {
	name     string
	kind     nftables.ChainType
	hook     *nftables.ChainHook
	priority nftables.ChainPriority
	rules    []rule
}

func replaceTable(namespace *os.File, chains []chain) error {
	var options []nftables.ConnOption
	if namespace != nil {
		options = append(options, nftables.WithNetNSFd(int(namespace.Fd())))
	}
	conn, err := nftables.New(options...)
	if err != nil {
		return err
	}
	table := &nftables.Table{Family: nftables.TableFamilyINet, Name: "weir"}
	conn.DelTable(conn.AddTable(table)) // Deleting a table that is not there would fail the batch.
	conn.AddTable(table)
	for _, c := range chains {
		added := conn.AddChain(&nftables.Chain{Table: table, Name: c.name, Type: c.kind, Hooknum: c.hook, Priority: &c.priority})
		for _, exprs := range c.rules {
			conn.AddRule(&nftables.Rule{Table: table, Chain: added, Exprs: exprs})
		}
	}
	return conn.Flush()
}

// chains yields to a pod's own NAT of inbound traffic, and goes ahead of it for the sidecar's sockets.
func (r Rules) chains(redirect []rule) []chain {
	inbound := slices.Concat([]rule{
		slices.Concat(notTCP, accept),
		slices.Concat(notForThisPod, accept),
		slices.Concat(toPort(r.AdminPort), accept),
	}, redirect)
	return []chain{
		{"inbound", nftables.ChainTypeNAT, nftables.ChainHookPrerouting, *nftables.ChainPriorityNATDest + 10, inbound},
		{"to_app", nftables.ChainTypeNAT, nftables.ChainHookOutput, *nftables.ChainPriorityNATDest - 10,
			[]rule{r.toOwnAddress(ipv4), r.toOwnAddress(ipv6)}},
		{"from_client", nftables.ChainTypeNAT, nftables.ChainHookPostrouting, *nftables.ChainPriorityNATSource - 10,
			[]rule{r.fromDialledAddress(ipv4), r.fromDialledAddress(ipv6)}},
		{"strays", nftables.ChainTypeFilter, nftables.ChainHookOutput, *nftables.ChainPriorityFilter, r.dropStrays()},
	}
}

func (r Rules) redirect() rule {
	return rule{
		&expr.Immediate{Register: register, Data: binaryutil.BigEndian.PutUint16(r.ProxyPort)},
		&expr.Redir{RegisterProtoMin: register},
	}
}

// redirectOpenPorts refuses a connection if nothing listens on its port, as the
// pod would without us. Proxies retry a refused connection, but not a closed one.
func (r Rules) redirectOpenPorts() []rule {
	hasSocket := rule{&expr.Socket{Key: expr.SocketKeyTransparent, Register: register}}
	reset := rule{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}}
	return []rule{slices.Concat(toPort(r.ProxyPort), reset), slices.Concat(hasSocket, r.redirect()), reset}
}

func (r Rules) toOwnAddress(f family) rule {
	return slices.Concat(r.marked(), f.match(), rule{
		&expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: f.sourceOffset, Len: f.addressLen},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(f.protocol), RegAddrMin: register},
	})
}

func (r Rules) fromDialledAddress(f family) rule {
	return slices.Concat(r.marked(), f.match(), rule{
		&expr.Ct{Key: expr.CtKeyDST, Register: register},
		&expr.NAT{Type: expr.NATTypeSourceNAT, Family: uint32(f.protocol), RegAddrMin: register},
	})
}

// dropStrays stops TCP packets that have lost their NAT entry. The app addresses
// its bytes to the client, so they would otherwise leave the pod. Those are sent to
// a high port, which spares the pod's own calls that are older than the rules.
func (r Rules) dropStrays() []rule {
	const loopbackIndex = 1
	return []rule{
		slices.Concat(notTCP, accept),
		slices.Concat(inState(expr.CtStateBitESTABLISHED|expr.CtStateBitRELATED), accept),
		slices.Concat(meta(expr.MetaKeyOIF, expr.CmpOpEq, native(loopbackIndex)), accept),
		slices.Concat(inState(expr.CtStateBitINVALID), drop),
		// The sidecar's next packet to the app restores a lost entry.
		slices.Concat(r.marked(), accept),
		slices.Concat(inState(expr.CtStateBitNEW), isACK, toHighPort, drop),
	}
}

func (r Rules) marked() rule {
	return slices.Concat(
		meta(expr.MetaKeySKUID, expr.CmpOpEq, native(r.UID)),
		meta(expr.MetaKeyPRIORITY, expr.CmpOpEq, native(turnPriority)))
}
