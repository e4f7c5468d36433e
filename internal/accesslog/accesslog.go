// Package accesslog reads one line of an access log, in the common or combined format or as JSON.
package accesslog

import (
	"bytes"
	"errors"
	"net/netip"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

// Entry is one request.
type Entry struct {
	Time           time.Time
	Peer           netip.Addr
	Method, Target string
	// Status is 0 if the log does not say.
	Status  int
	Headers []Header
}

// Header is one field of a request.
type Header struct{ Name, Value string }

// The errors hold nothing of the line, which may have secrets in it.
var (
	errFormat  = errors.New("neither the combined format nor a JSON object")
	errEnding  = errors.New("a carriage return within the line: end lines with LF or CRLF")
	errTime    = errors.New("no time from 1971 to 2199 in RFC 3339, the combined format or Unix seconds")
	errAddress = errors.New("no client IP address")
	errRequest = errors.New("no method and path")
)

// Parse reads a line into the entry, whose memory it reuses.
func (e *Entry) Parse(line []byte) error {
	*e = Entry{Headers: e.Headers[:0]}
	text, parse := string(bytes.TrimSpace(line)), e.parseCombined
	if strings.Contains(text, "\r") {
		return errEnding
	}
	if strings.HasPrefix(text, "{") {
		parse = e.parseJSON
	}
	switch err := parse(text); {
	case err != nil:
		return err
	case e.Time.Year() < 1971 || e.Time.Year() > 2199:
		return errTime
	case !e.Peer.IsValid():
		return errAddress
	case e.Method == "" || e.Target == "":
		return errRequest
	}
	return nil
}

func (e *Entry) parseCombined(line string) error {
	who, rest, opened := strings.Cut(line, "[")
	when, rest, closed := strings.Cut(rest, "]")
	request, rest, quoted := cutQuoted(rest)
	if who == "" || !opened || !closed || !quoted {
		return errFormat
	}
	// Apache's vhost_combined puts the host first.
	for word := range strings.FieldsSeq(who) {
		if e.Peer = parseAddress(word); e.Peer.IsValid() {
			break
		}
	}
	e.Time = parseTime(when)
	e.setRequest(request)
	for word := range strings.FieldsSeq(rest) {
		e.Status, _ = strconv.Atoi(word) // A dash stands for no status.
		break
	}
	// The third is in nginx's packaged format.
	for _, name := range [...]string{"referer", "user-agent", "x-forwarded-for"} {
		var value string
		value, rest, _ = cutQuoted(rest)
		e.addHeader(name, value)
	}
	return nil
}

// cutQuoted returns the next text in quotes, less the escapes of nginx and Apache, and what follows it.
func cutQuoted(text string) (value, rest string, found bool) {
	_, text, _ = strings.Cut(text, `"`)
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			if value = text[:i]; strings.Contains(value, `\`) {
				if plain, err := strconv.Unquote(`"` + value + `"`); err == nil {
					value = plain
				}
			}
			return value, text[i+1:], true
		}
	}
	return "", "", false
}

// parseJSON knows the names that nginx, Envoy, Traefik and Caddy use.
func (e *Entry) parseJSON(line string) error {
	if !gjson.Valid(line) {
		return errFormat
	}
	gjson.Parse(line).ForEach(e.readMember)
	return nil
}

func (e *Entry) readMember(key, value gjson.Result) bool {
	switch name, text := strings.ToLower(key.Str), strings.TrimSpace(value.String()); name {
	case "time", "timestamp", "@timestamp", "ts", "time_iso8601", "time_local", "msec", "start_time", "startutc":
		// Of several, the first with a fraction of a second wins.
		if at := parseTime(text); !at.IsZero() && e.Time.Nanosecond() == 0 {
			e.Time = at
		}
	case "remote_addr", "remote_ip", "client_ip", "ip", "clienthost", "downstream_remote_address":
		if !e.Peer.IsValid() {
			e.Peer = parseAddress(text)
		}
	case "method", "request_method", "requestmethod":
		e.Method = text
	case "request_uri", "requestpath":
		e.Target = text
	case "path", "uri", "url":
		if e.Target == "" {
			e.Target = text
		}
	case "request":
		if value.IsObject() {
			value.ForEach(e.readMember)
		} else {
			e.setRequest(text)
		}
	case "status", "response_code", "downstreamstatus":
		e.Status = int(value.Int())
	case "host", "authority", "requesthost":
		e.addHeader("host", text)
	case "user_agent", "x_forwarded_for":
		e.addHeader(strings.ReplaceAll(name, "_", "-"), text)
	case "headers":
		value.ForEach(func(name, values gjson.Result) bool {
			for _, value := range values.Array() {
				e.addHeader(name.Str, value.String())
			}
			return true
		})
	default:
		if header, is := strings.CutPrefix(name, "http_"); is {
			e.addHeader(strings.ReplaceAll(header, "_", "-"), text)
		}
	}
	return true
}

func (e *Entry) setRequest(line string) {
	if method, rest, found := strings.Cut(line, " "); found {
		e.Method = method
		e.Target, _, _ = strings.Cut(strings.TrimLeft(rest, " "), " ")
	}
}

func (e *Entry) addHeader(name, value string) {
	if value != "" && value != "-" {
		e.Headers = append(e.Headers, Header{name, value})
	}
}

func parseAddress(text string) netip.Addr {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		withPort, _ := netip.ParseAddrPort(text) // The zero address says that it failed.
		addr = withPort.Addr()
	}
	return addr.Unmap().WithZone("")
}

var timeLayouts = [...]string{
	"2/Jan/2006:15:04:05 -0700", time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05Z07:00", "2006-01-02T15:04:05", time.DateTime,
}

func parseTime(text string) time.Time {
	for _, layout := range timeLayouts {
		if at, err := time.Parse(layout, text); err == nil {
			return at
		}
	}
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil || !(seconds > 0 && seconds < 1e14) {
		return time.Time{}
	}
	// As seconds this would be after the year 5000.
	if seconds > 1e11 {
		seconds /= 1000
	}
	return time.UnixMicro(int64(seconds*1e6 + 0.5)).UTC()
}
