package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var goodURLs = map[string]string{
	"redis://cache":                                "[cache:6379] db 0",
	" redis://cache:7000/2\n":                      "[cache:7000] db 2",
	"redis://:p%40ss@[::1]/":                       "[[::1]:6379] db 0 as :p@ss",
	"redis://secret@cache":                         "[cache:6379] db 0 as :secret",
	"redis://weir:a/b+c=?#@:d@cache":               "[cache:6379] db 0 as weir:a/b+c=?#@:d",
	"rediss://10.0.0.1?serverName=cache":           "[10.0.0.1:6379] db 0 TLS cache",
	"redis+cluster://a, b:7000":                    "[a:6379 b:7000] db 0 cluster",
	"rediss+sentinel://u:p@a,b:1/main/3":           "[a:26379 b:1] db 3 as u:p TLS  primary main via u:p",
	"redis+sentinel://u:p@a/m?sentinelLogin=":      "[a:26379] db 0 as u:p primary m via :",
	"redis+sentinel://a/m?sentinelLogin=s:x%40y+z": "[a:26379] db 0 primary m via s:x@y+z",
}

func TestURLs(t *testing.T) {
	for url, want := range goodURLs {
		l, err := access{url: url}.locate()
		got := fmt.Sprint(l.Addrs, " db ", l.DB)
		if l.Password != "" {
			got += " as " + l.Username + ":" + l.Password
		}
		if l.TLSConfig != nil {
			got += " TLS " + l.TLSConfig.ServerName
		}
		if l.IsClusterMode {
			got += " cluster"
		}
		if l.MasterName != "" {
			got += " primary " + l.MasterName + " via " + l.SentinelUsername + ":" + l.SentinelPassword
		}
		if err != nil || got != want {
			t.Errorf("%q gave %q and %v, want %q", url, got, err, want)
		}
	}
	for url, want := range map[string]error{
		"cache:6379": errURL, "http://cache": errURL, "redis://": errURL, "redis://:hunter2": errURL, "redis+cluster://a,,b": errURL,
		"redis://:100%@cache": errLogin, "redis://a,b": errHosts, "redis+sentinel://a": errPrimary,
		"redis://a/main": errDatabase, "redis+cluster://a/1": errDatabase,
		"redis://a?max_retries=3": errOption, "redis://a?serverName=a": errOption, "redis://a?sentinelLogin=": errOption,
	} {
		if _, err := parseURL(url); !errors.Is(err, want) {
			t.Errorf("%q gave %v, want %v", url, err, want)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	for url := range goodURLs {
		f.Add(url)
	}
	f.Fuzz(func(t *testing.T, url string) {
		l, err := parseURL(url)
		// The addresses are what errors show, so they must lie past any login.
		_, public, _ := strings.Cut(url, "://")
		public = public[strings.LastIndex(public, "@")+1:]
		if err == nil && (len(l.Addrs) == 0 || !strings.Contains(public, strings.Trim(l.Addrs[0][:strings.LastIndex(l.Addrs[0], ":")], "[]"))) {
			t.Errorf("%q gave %q", url, l.Addrs)
		}
	})
}

func writeSecret(t *testing.T, dir string, files map[string]string) string {
	t.Helper()
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestABadSecretIsRefusedWithTheFix(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"has none of the files": {"redis-password": "hunter2"},
		"no file named url":     {"password": "hunter2"},
		"start it with rediss":  {"url": "redis://127.0.0.1:1", "ca.crt": "hunter2"},
		"holds no certificate":  {"url": "rediss://127.0.0.1:1", "ca.crt": "hunter2"},
		"a matching pair":       {"url": "rediss://127.0.0.1:1", "tls.key": "hunter2"},
	} {
		_, err := Open(Options{SecretDir: writeSecret(t, t.TempDir(), files)})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v gave %v, want %q", files, err, want)
		}
	}
}
