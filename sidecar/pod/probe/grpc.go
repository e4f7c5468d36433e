package probe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/http"

	"google.golang.org/protobuf/encoding/protowire"
)

// The little of grpc.health.v1 that a probe needs. grpc-go would add megabytes to every pod.
const (
	healthCheckPath = "/grpc.health.v1.Health/Check"
	serviceField    = 1
	statusField     = 1
	statusServing   = 1
	// framePrefix is a flag for compression and the message's length.
	framePrefix = 5
)

func (p Probe) checkHealth(ctx context.Context, target Target) error {
	p.HTTP2 = true
	message := protowire.AppendString(protowire.AppendTag(nil, serviceField, protowire.BytesType), p.Service)
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.url(target, healthCheckPath), bytes.NewReader(frame))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}, "User-Agent": {target.UserAgent}}
	response, err := p.transport(target).RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := readBody(response)
	if err != nil {
		return err
	}
	if code := cmp.Or(response.Trailer.Get("Grpc-Status"), response.Header.Get("Grpc-Status")); code != "0" {
		return fmt.Errorf("the health check ended with HTTP status %d and gRPC status %q", response.StatusCode, code)
	}
	status, err := servingStatus(body)
	if err == nil && status != statusServing {
		return fmt.Errorf("the app is not serving: its health status is %d", status)
	}
	return err
}

// servingStatus reads a framed HealthCheckResponse.
func servingStatus(frame []byte) (status uint64, err error) {
	if len(frame) < framePrefix || frame[0] != 0 || int(binary.BigEndian.Uint32(frame[1:])) != len(frame)-framePrefix {
		return 0, errors.New("the health check's answer is not one uncompressed message")
	}
	for message := frame[framePrefix:]; len(message) > 0; {
		field, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return 0, fmt.Errorf("cannot read the health check's answer: %w", protowire.ParseError(length))
		}
		if field == statusField && kind == protowire.VarintType {
			_, _, tagLength := protowire.ConsumeTag(message)
			status, _ = protowire.ConsumeVarint(message[tagLength:])
		}
		message = message[length:]
	}
	return status, nil
}
