package redirect

import (
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// register is the only one needed, since each test uses what it loads at once.
const register = 1

const (
	tcpDestinationOffset = 2
	tcpFlagsOffset       = 13
	tcpFlagACK           = 0x10
)

var (
	accept = rule{&expr.Verdict{Kind: expr.VerdictAccept}}
	drop   = rule{&expr.Verdict{Kind: expr.VerdictDrop}}

	notTCP        = meta(expr.MetaKeyL4PROTO, expr.CmpOpNeq, []byte{unix.IPPROTO_TCP})
	isACK         = anyBit(tcpField(tcpFlagsOffset, 1), []byte{tcpFlagACK})
	toHighPort    = anyBit(tcpField(tcpDestinationOffset, 2), binaryutil.BigEndian.PutUint16(32768))
	notForThisPod = compare(&expr.Fib{Register: register, FlagDADDR: true, ResultADDRTYPE: true},
		expr.CmpOpNeq, native(unix.RTN_LOCAL))
)

type family struct {
	protocol                 byte
	sourceOffset, addressLen uint32
}

var (
	ipv4 = family{protocol: unix.NFPROTO_IPV4, sourceOffset: 12, addressLen: 4}
	ipv6 = family{protocol: unix.NFPROTO_IPV6, sourceOffset: 8, addressLen: 16}
)

func (f family) match() rule {
	return meta(expr.MetaKeyNFPROTO, expr.CmpOpEq, []byte{f.protocol})
}

func toPort(port uint16) rule {
	return compare(tcpField(tcpDestinationOffset, 2), expr.CmpOpEq, binaryutil.BigEndian.PutUint16(port))
}

func inState(states uint32) rule {
	return anyBit(&expr.Ct{Key: expr.CtKeySTATE, Register: register}, native(states))
}

func meta(key expr.MetaKey, op expr.CmpOp, value []byte) rule {
	return compare(&expr.Meta{Key: key, Register: register}, op, value)
}

func tcpField(offset, length uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: length}
}

func compare(load expr.Any, op expr.CmpOp, value []byte) rule {
	return rule{load, &expr.Cmp{Register: register, Op: op, Data: value}}
}

func anyBit(load expr.Any, mask []byte) rule {
	zero := make([]byte, len(mask))
	masked := &expr.Bitwise{SourceRegister: register, DestRegister: register, Len: uint32(len(mask)), Mask: mask, Xor: zero}
	return append(rule{load}, compare(masked, expr.CmpOpNeq, zero)...)
}

func native(value uint32) []byte { return binaryutil.NativeEndian.PutUint32(value) }
