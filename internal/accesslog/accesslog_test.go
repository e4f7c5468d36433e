package accesslog

import (
	"errors"
	"fmt"
	"testing"
	"time"
)

var sameRequest = []string{
	`10.0.0.1 - - [03/Jan/2026:04:00:00 +0100] "POST /login?a=b HTTP/1.1" 401 5 "-" "curl"`,
	`shop:80 ::ffff:10.0.0.1 - bob [03/Jan/2026:03:00:00 +0000] "POST /login?a=b HTTP/2.0" 401 - "-" "\x63url"` + "\r",
	`{"time":"2026-01-03T03:00:00Z","remote_addr":"10.0.0.1","request":"POST /login?a=b HTTP/1.1","status":"401","http_user_agent":"curl"}`,
	`{"ts":1767409200,"request":{"remote_ip":"10.0.0.1","method":"POST","uri":"/login?a=b","headers":{"user-agent":["curl"]}},"status":401}`,
	`{"start_time":1767409200000,"downstream_remote_address":"10.0.0.1:99","method":"POST","path":"/login?a=b","response_code":401,"user_agent":"curl"}`,
}

func TestEachFormatGivesTheSameEntry(t *testing.T) {
	for _, line := range sameRequest {
		var e Entry
		err := e.Parse([]byte(line))
		got := fmt.Sprintln(e.Time.UTC().Format(time.RFC3339Nano), e.Peer, e.Method, e.Target, e.Status, e.Headers, err)
		if want := "2026-01-03T03:00:00Z 10.0.0.1 POST /login?a=b 401 [{user-agent curl}] <nil>\n"; got != want {
			t.Errorf("%s\ngives %s", line, got)
		}
	}
}

func TestLinesJoinedByCarriageReturnsAreNotReadAsOne(t *testing.T) {
	if err := new(Entry).Parse([]byte(sameRequest[0] + "\r" + sameRequest[0])); !errors.Is(err, errEnding) {
		t.Errorf("got %v", err)
	}
}

func FuzzParse(f *testing.F) {
	for _, line := range sameRequest {
		f.Add([]byte(line))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		var e Entry
		if e.Parse(line) == nil && (!e.Peer.IsValid() || e.Target == "" || e.Time.UnixMicro() <= 0 || e.Time.UnixMicro() > 1<<53) {
			t.Errorf("accepted %+v", e)
		}
	})
}
