package sidecar

import (
	"context"
	"slices"
	"time"

	"weir.dev/weir/internal/wire"
)

// noteEncrypted tells limiterd, and so the policies' status, that TLS passes a port unlimited.
func (p *Proxy) noteEncrypted(port uint16) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.report.EncryptedPorts, port) {
		p.report.EncryptedPorts = append(p.report.EncryptedPorts, port)
		p.sendReport()
	}
}

// reportDegradation tells limiterd, and so the policies' status, whenever the failure modes start or cease to apply.
func (p *Proxy) reportDegradation(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-p.quota.Flips():
		}
		p.mu.Lock()
		p.report.Degraded = p.quota.Stats().Degraded
		p.sendReport()
		p.mu.Unlock()
	}
}

// sendReport ends a stream that cannot take the report, so that the next one carries it. The caller holds mu.
func (p *Proxy) sendReport() {
	if p.stream != nil && !p.stream.post(wire.Frame(wire.KindReport, p.report)) {
		_ = p.stream.SetReadDeadline(time.Now())
	}
}
