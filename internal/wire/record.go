package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"net/netip"

	"weir.dev/weir/internal/snapshot"
)

// recordVersion starts every record. Records outlive releases, so a new layout needs a new one.
const recordVersion = "1 "

// Record is a request as it is stored: the version, a line of JSON, and the request in HTTP/1.1.
type Record struct {
	// Peer is the address that the request came from.
	Peer netip.Addr `json:"peer"`
	// Port is where it was going. PortName, if set, finds that port on a pod that numbers it otherwise.
	Port     uint16         `json:"port"`
	PortName string         `json:"portName,omitempty"`
	Retry    snapshot.Retry `json:"retry"`
	// Head ends with its empty line.
	Head []byte `json:"-"`
	Body []byte `json:"-"`
}

var errRecord = errors.New("the stored request has a format that this release cannot read")

// Encode returns the record as it is stored.
func (r *Record) Encode() []byte {
	facts, _ := json.Marshal(r) // Plain data always encodes.
	return bytes.Join([][]byte{[]byte(recordVersion), facts, []byte("\n"), r.Head, r.Body}, nil)
}

// DecodeRecord reads a record, which shares stored's memory.
func DecodeRecord(stored []byte) (Record, error) {
	var r Record
	stored, known := bytes.CutPrefix(stored, []byte(recordVersion))
	facts, request, _ := bytes.Cut(stored, []byte("\n"))
	head, body, whole := bytes.Cut(request, []byte("\r\n\r\n"))
	if !known || !whole || json.Unmarshal(facts, &r) != nil {
		return Record{}, errRecord
	}
	r.Head, r.Body = request[:len(head)+len("\r\n\r\n")], body
	return r, nil
}

// ReadHead returns the request's method and target, and calls field for each header.
func (r *Record) ReadHead(field func(name, value []byte)) (method, target []byte) {
	first, rest, _ := bytes.Cut(r.Head, []byte("\r\n"))
	for line := range bytes.SplitSeq(rest, []byte("\r\n")) {
		if name, value, found := bytes.Cut(line, []byte(": ")); found {
			field(name, value)
		}
	}
	method, target, _ = bytes.Cut(bytes.TrimSuffix(first, []byte(" HTTP/1.1")), []byte(" "))
	return method, target
}
