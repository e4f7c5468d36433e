package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestSimulateKeepsTheTimeOfTheLog(t *testing.T) {
	line := func(ip, second, path string) string {
		return ip + ` - - [03/Jan/2020:03:00:` + second + ` +0000] "POST ` + path + ` HTTP/1.1" 200 1 "-" "curl"` + "\n"
	}
	clean := strings.Repeat(line("10.0.0.1", "00", "/login"), 3) + line("10.0.0.2", "00", "/login") + "torn\n" +
		line("10.0.0.1", "01", "/login") + line("10.0.0.1", "01", "/LOGIN/") + line("10.0.0.1", "59", "/")
	for _, text := range []string{clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), strings.TrimSpace(clean)} {
		log := filepath.Join(t.TempDir(), "access.log")
		if err := os.WriteFile(log, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		status, stdout, stderr := invoke(t, "weir", "simulate", "-f", sample("login"), log)
		want := regexp.MustCompile(`(?s)^3 of 7 requests would be refused \(42.9%\); 1 matched no route.*10.0.0.1 +login-1s +3\n.*03:00:00 +3 +3 `)
		if status != 0 || !want.MatchString(stdout) || !strings.Contains(stderr, "access.log:5: left out") {
			t.Errorf("status %d:\n%s%s", status, stdout, stderr)
		}
	}
}

func TestExplainOnFiles(t *testing.T) {
	for args, want := range map[string]string{
		"-X post /login --ip 2001:db8::1": "login-1s   2001:db8::   -",
		"/login":                          "no route matches",
		"-X POST /login":                  "say which with --ip",
	} {
		_, stdout, stderr := invoke(t, append([]string{"weir", "explain", "-f", sample("login")}, strings.Fields(args)...)...)
		if !strings.Contains(stdout+stderr, want) {
			t.Errorf("explain %s lacks %q:\n%s%s", args, want, stdout, stderr)
		}
	}
}
