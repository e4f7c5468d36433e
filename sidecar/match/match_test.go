package match_test

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"weir.dev/weir/internal/snapshot"
	"weir.dev/weir/internal/wire"
	"weir.dev/weir/sidecar/match"
	"weir.dev/weir/test/rig"
)

// world has pods by address, and takes a token for its own claims.
type world map[string]string

func (w world) Caller(addr netip.Addr) wire.Caller {
	return wire.Caller{Namespace: w[addr.String()], ServiceAccount: "default"}
}

func (world) Claims(_ *snapshot.JWT, token []byte) string { return string(token) }

func table(t testing.TB, spec string) *match.Table {
	t.Helper()
	return match.NewTable(&snapshot.Assignment{Services: rig.Compile(t, rig.Policy("p", spec))}, 80)
}

// request reads "[METHOD ]TARGET|Name: value|...[||body]".
func request(text string) *match.Request {
	text, body, hasBody := strings.Cut(text, "||")
	lines := strings.Split(text, "|")
	method, target, found := strings.Cut(lines[0], " ")
	if !found {
		method, target = "GET", method
	}
	r := &match.Request{Method: []byte(method), Target: []byte(target), Peer: netip.MustParseAddr("10.0.0.1"), Local: netip.MustParseAddr("10.0.0.9")}
	for _, line := range lines[1:] {
		name, value, _ := strings.Cut(line, ": ")
		r.Fields = append(r.Fields, match.Field{Name: []byte(name), Value: []byte(value)})
	}
	if hasBody {
		r.Body = []byte(body)
	}
	return r
}

const anyLimit = "limits: [{count: 1, period: 1s}]"

func TestRoutesMatchEveryReadingOfARequest(t *testing.T) {
	for route, c := range map[string]struct{ match, miss []string }{
		"path: /login": {
			[]string{
				"/login", "//login", "/login/", "/%6cogin", "/LOGIN", "/a/../login", "/../login", "/./login/.", "/a/%2e%2E/login", "/login?x=1", "/login#x",
				"/login;a=b", "/;a/login", "/a/..;x/login", "http://host/login", "HTTP://u@host:80//login?x", "http:/login", "login", "/a%2F..%2Flogin",
				`/a\..\login`, "/a%5c..%5clogin", "/a//../login", "/login//x/..", "/a#/../login", "/%2Flogin", "/x;%2F..%2Flogin",
			},
			[]string{"/loginhelp", "/login/x", "/a/login", "/", "/login%3Fx", "/%256cogin", "/?/login", "http://login", "*", "/login%", "/login%2"},
		},
		"path: /api/*":            {[]string{"/api", "/api/", "/api/a/b", "/api/../x", "/api%2Fa"}, []string{"/apis", "/a/api"}},
		`path: "/users/{id}/key"`: {[]string{"/users/1/key", "/users/a%2Fb/key", "/users/../key"}, []string{"/users//key", "/users/1/2/key"}},
		"path: /straße/ı":         {[]string{"/STRA%C3%9FE/I", "/ſtraße/i"}, []string{"/strasse/i"}},
		"path: /*":                {[]string{"/", "OPTIONS *", "CONNECT a:1", "http://a"}, nil},
		"except: [/public/*, /health]": {
			[]string{"/", "/public/../admin", "/admin/../health", "/public/..%2Fadmin", `/public/..\admin`, "/public%2Fa"},
			[]string{"/public", "/PUBLIC/a.b/.well-known", "//health?x", "/public/a%2Fb"},
		},
		"methods: [get, POST]": {[]string{"GET /", "HEAD /", "post /"}, []string{"PUT /"}},
		`hosts: [a.example, "*.b.example", "::1"]`: {
			[]string{"/|Host: A.Example.:80", "/|Host: x.y.b.example", "/|Host: [::1]:80", "http://a.example/|Host: other", "http://other/|Host: a.example"},
			[]string{"/", "/|Host: b.example", "/|Host: xb.example", "/|Host: a.example.evil"},
		},
		"headers: [{name: X-Tier, value: free}]":   {[]string{"/|x-tier: free", "/|X-Tier: pro|X_Tier: free", "/|X-Tier: pro, free"}, []string{"/", "/|X-Tier: freer"}},
		"headers: [{name: X-Key, present: true}]":  {[]string{"/|X-Key: a"}, []string{"/", "/|X-Key: "}},
		"headers: [{name: X-Key, present: false}]": {[]string{"/", "/|X-Key: ", "/|X_Key: a"}, []string{"/|X-Key: a"}},
	} {
		routes := table(t, "routes: [{name: r, "+route+", "+anyLimit+"}]")
		for _, text := range slices.Concat(c.match, c.miss) {
			if got, want := len(routes.Match(request(text))), slices.Contains(c.match, text); (got == 1) != want || got > 1 {
				t.Errorf("%s matches %q %d times, want a match: %t", route, text, got, want)
			}
		}
	}
}

func TestEveryMatchingRouteAppliesMostSpecificFirst(t *testing.T) {
	var routes []string
	for i, path := range []string{"/*", "/a/{x}", "/a/*", "/a/b", "/{x}/b", "/a/b/*", "/a/c"} {
		routes = append(routes, fmt.Sprintf("{name: r%d, path: %q, %s}", i, path, anyLimit))
	}
	var got []string
	for _, route := range table(t, "routes: ["+strings.Join(routes, ", ")+"]").Match(request("/a/b")) {
		got = append(got, route.Name)
	}
	if want := []string{"r3", "r5", "r1", "r2", "r4", "r0"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPolicyCoversOnlyItsPorts(t *testing.T) {
	assignment := &snapshot.Assignment{Services: rig.Compile(t, rig.Policy("p", "routes: [{name: r, "+anyLimit+"}]")), NamedPorts: map[string]uint16{"web": 8080}}
	assignment.Services[0].Policies[0].Ports = []snapshot.Port{{Number: 80}, {Name: "web"}, {Name: "absent"}}
	for port, want := range map[uint16]int{80: 1, 8080: 1, 81: 0, 0: 0} {
		if got := len(match.NewTable(assignment, port).Routes); got != want {
			t.Errorf("port %d has %d routes, want %d", port, got, want)
		}
	}
}

func keys(routes *match.Table, r *match.Request) (all []match.Key, err error) {
	for _, route := range routes.Match(r) {
		for _, ask := range r.Asks(route, len(all), world{"10.0.0.1": "shop"}) {
			if ask.Uncountable != nil {
				return nil, ask.Uncountable
			}
			all = append(all, ask.Key)
		}
	}
	return all, nil
}

func describe(keys []match.Key, err error) string {
	var all []string
	for _, key := range keys {
		text := string(key.Values[0])
		if key.Missing {
			text = "MISSING"
		}
		if key.Tier > 0 {
			text += fmt.Sprint("@", key.Tier)
		}
		all = append(all, text)
	}
	if errors.Is(err, match.ErrTooManyValues) {
		return "TOO MANY"
	}
	return strings.Join(all, ",")
}

const (
	form  = "/|Content-Type: application/x-www-form-urlencoded||"
	multi = "/|Content-Type: multipart/form-data; boundary=b||--b\r\nContent-Disposition: form-data; name="
)

func TestValuesAreReadAsAppsReadThem(t *testing.T) {
	for source, cases := range map[string]map[string]string{
		"header.X-Key": {"/|x-key: aB": "aB", "/|X-Key: a|X_KEY: b|X-Key: a": "a,b", "/|X-Key: ": "MISSING", "/": "MISSING"},
		"query.user": {
			"/?user=Ann": "ann", "/?a=1&%75ser=%20a+n%6E+": "a nn", "/?user=a&USER=b;user=c#d": "a,b,c", "/?user[]=a": "a", "/?user=%zz": "%zz",
			"/?user": "MISSING", "/?xuser=a": "MISSING", "/?user=1&user=2&user=3&user=4&user=5&user=6&user=7&user=8&user=9": "TOO MANY",
		},
		"cookie.id": {`/|Cookie: x=1; id="a%42"|Cookie: id=c`: "aB,c", "/|Cookie: xid=1": "MISSING"},
		"path":      {"//A/%62/?x": "/a/b", "/": "/", "/a%2Fb": "/a/b", "/a/../b": "/b,/a/../b"},
		"method":    {"post /": "post", "POST /": "post"},
		"host":      {"/|Host: A.example.:80": "a.example"},
		"bearer":    {"/|Authorization: bEaReR  aB x": "aB", "/|Authorization: Basic aB": "MISSING"},
		"jwt.org.id": {
			`/|Authorization: Bearer {"org":{"id":"A"}}`: "A", `/|Authorization: Bearer {"org.id":[1,true]}`: "1,true", `/|Authorization: Bearer {"ORG":{"id":1}}`: "MISSING",
		},
		"caller.namespace":      {"/": "shop"},
		"caller.serviceAccount": {"/": "shop/default"},
		"body.a.b": {
			`/||{"a": {"b": " Ann "}}`: "ann", "/||\ufeff {\"A\": {\"\\u0062\": \"\\u0041nn\"}}": "ann", `/||{"a": {"b": 1, "b": 2}, "a": {"b": 3}}`: "1,2,3",
			`/||[{"a": {"b": [1.0, 1e0]}}, {"a": [{"b": 2}]}]`: "1,2", `/||{"a": {"b": null}}`: "MISSING", `/||{"a": {"b": 1, "b": {}}}`: "1,MISSING",
			form + "a.b=X&a%5Bb%5D=y": "x,y", form + `{"a": {"b": "j"}, "x": "&a.b=f&"}`: "j,f",
			multi + "\"a.b\"\r\n\r\nAnn\r\n--b--\r\n": "ann", multi + "\"a.b\"\r\n\r\nAnn": "MISSING",
		},
	} {
		routes := table(t, `jwt: {verifiedUpstream: true}, routes: [{name: r, limits: [{count: 1, period: 1s, by: [`+source+`]}]}]`)
		for text, want := range cases {
			if got := describe(keys(routes, request(text))); got != want {
				t.Errorf("%s of %q is %q, want %q", source, text, got, want)
			}
		}
	}
	routes := table(t, `routes: [{name: r, path: "/u/{id}/*", limits: [{count: 1, period: 1s, by: [param.id]}]}]`)
	if got := describe(keys(routes, request("/u/%41nn;v=1/x"))); got != "ann" {
		t.Errorf("the parameter is %q", got)
	}
}

func TestBodyThatCannotBeReadIsNeverSkipped(t *testing.T) {
	routes := table(t, `routes: [{name: r, limits: [{count: 1, period: 1s, by: [body.a], onMissing: Skip}]}]`)
	for text, want := range map[string]string{
		"/": "", `/||{"b": 1}`: "", form + "b=1": "", multi + "\"b\"\r\n\r\n1\r\n--b--": "",
		`/||{"a": 1`: "MISSING", `/||{"a": NaN}`: "MISSING", "/||a=1": "MISSING", form + "{\x00}": "MISSING", multi + "\"b\"\r\n\r\n1": "MISSING",
		"/|Content-Type: application/x-www-form-urlencoded|Content-Type: multipart/form-data||b=1": "MISSING",
	} {
		if got := describe(keys(routes, request(text))); got != want {
			t.Errorf("%q counts as %q, want %q", text, got, want)
		}
	}
}

func TestFirstOverrideWinsAndAddedValuesEarnNothing(t *testing.T) {
	secret := sha256.Sum256([]byte("vip"))
	routes := table(t, `jwt: {verifiedUpstream: true}, clientIP: {source: Connection}, routes: [{name: r, limits: [{count: 10, period: 1s, by: [header.K], overrides: [
		{when: {header.Agent: [bot]}, count: 0},
		{when: {header.K: ["sha256:`+hex.EncodeToString(secret[:])+`"]}, unlimited: true},
		{when: {query.model: [Small]}, count: 100},
		{when: {jwt.roles: [admin], method: [POST]}, count: 50},
		{when: {ip: [10.0.0.0/8], path: [/inside]}, count: 20}]}]}]`)
	for text, want := range map[string]string{
		"/|K: a": "a", "/|K: vip": "", "/|K: vip|K: a": "a", "/|K: vip|Agent: x|Agent: bot": "vip@1",
		"/?model=SMALL": "MISSING@3", "/?model=small&model=large|K: a": "a", "/inside|K: a": "a@5",
		`POST /|K: a|Authorization: Bearer {"roles":["x","admin"]}`: "a@4", `/|K: a|Authorization: Bearer {"roles":["admin"]}`: "a",
	} {
		if got := describe(keys(routes, request(text))); got != want {
			t.Errorf("%q counts as %q, want %q", text, got, want)
		}
	}
}

func TestLimitWhoseKeysOverfillABatchCannotCount(t *testing.T) {
	r := request("/|K: a|K: b")
	route := table(t, `routes: [{name: r, limits: [{count: 1, period: 1s}, {count: 1, period: 1m, by: [header.K]}]}]`).Match(r)[0]
	for room, want := range map[int][]error{3: {nil, nil, nil}, 2: {nil, match.ErrTooManyValues}} {
		var got []error
		for _, ask := range r.Asks(route, wire.MaxCharges-room, world{}) {
			got = append(got, ask.Uncountable)
		}
		if !slices.Equal(got, want) {
			t.Errorf("with room for %d keys, got %v, want %v", room, got, want)
		}
	}
}

// The hashes name stored counters, so they must stay as they are from release to release.
func TestKeysAreDistinctAndStable(t *testing.T) {
	routes := table(t, `clientIP: {source: Connection}, routes: [{name: r, limits: [{count: 1, period: 1s, keyType: IP, by: [header.A, header.B]}]}]`)
	const client = "\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\xff\xff\x0a\x00\x00\x01"
	for text, hashed := range map[string]string{
		"/|A: a:b|B: c": "\x00" + client + "\x03a:b\x01c",
		"/|A: a|B: b:c": "\x00" + client + "\x01a\x03b:c",
		"/|A: a":        "\x02" + client + "\x00\x00",
		"OPTIONS /|Origin: o|Access-Control-Request-Method: GET|A: a|B: b": "\x01" + client + "\x01a\x01b",
	} {
		want := sha256.Sum256([]byte(hashed))
		if got, _ := keys(routes, request(text)); len(got) != 1 || got[0].Hash != wire.Key(want[:]) {
			t.Errorf("%q has the keys %v", text, got)
		}
	}
}

func TestClientIsTheRightmostUntrustedAddress(t *testing.T) {
	pods := world{"192.168.0.5": "ingress", "fd00::1": "shop"}
	for _, c := range []struct{ peer, headers, want string }{
		{"203.0.113.9", "X-Forwarded-For: 1.1.1.1", "203.0.113.9"},
		{"10.0.0.1", "A: b", "10.0.0.1"},
		{"10.0.0.1", "X-Forwarded-For: 198.51.100.1, 203.0.113.7:5001", "203.0.113.7"},
		{"10.0.0.1", "X-Forwarded-For: 1.1.1.1|x-forwarded-for: 203.0.113.7,, 10.1.1.1|X-Forwarded-For: 10.2.2.2", "203.0.113.7"},
		{"10.0.0.1", "X-Forwarded-For: 10.3.3.3, 10.2.2.2", "10.3.3.3"},
		{"10.0.0.1", "X-Forwarded-For: 203.0.113.7|X_Forwarded_For: 1.1.1.1", "203.0.113.7"},
		{"10.0.0.1", "X-Forwarded-For: 1.1.1.1, unknown, 10.2.2.2", "10.2.2.2"},
		{"10.0.0.1", "X-Forwarded-For: ::ffff:203.0.113.7", "203.0.113.7"},
		{"10.0.0.1", "X-Forwarded-For: [2001:db8:0:1:2::3]:80", "2001:db8:0:1::"},
		{"10.0.0.1", "X-Forwarded-For: 203.0.113.7, 192.168.0.5", "203.0.113.7"},
		{"192.168.0.5", "X-Forwarded-For: 1.1.1.1, 192.168.0.6", "192.168.0.6"},
		{"fd00::1", "A: b", "fd00::1"},
		{"fd00::2", "A: b", "fd00::"},
		{"10.0.0.1", `Forwarded: for="1.1.1.1, by=x;For="[2001:db8::1]:4";proto=https, for=10.2.2.2`, "2001:db8::"},
	} {
		config := snapshot.ClientIP{Header: "x-forwarded-for", TrustedCIDRs: []netip.Prefix{netip.MustParsePrefix("10.0.0.0/8")}, TrustedNamespaces: []string{"ingress"}}
		if strings.HasPrefix(c.headers, "Forwarded") {
			config.Header = "forwarded"
		}
		r := request("/|" + c.headers)
		r.Peer = netip.MustParseAddr(c.peer)
		if got := r.Counted(r.Client(&config, pods), pods).String(); got != c.want {
			t.Errorf("from %s with %q: got %s, want %s", c.peer, c.headers, got, c.want)
		}
	}
}

func TestPlainRequestAllocatesNothing(t *testing.T) {
	routes := table(t, `clientIP: {source: Connection}, routes: [{name: r, path: "/api/{id}/*", methods: [GET], hosts: [app], except: [/api/x],
		limits: [{count: 1, period: 1s, keyType: IP, by: [header.K, query.q, cookie.c, param.id]}]}]`)
	r, facts := request("/api/%41/b?q=a+b|Host: app|K: a|Cookie: c=1"), match.Facts(world{})
	if n := testing.AllocsPerRun(100, func() {
		for _, ask := range r.Asks(routes.Match(r)[0], 0, facts) {
			if ask.Uncountable != nil || ask.Key.Missing {
				t.Fatal("the request is not counted by its values")
			}
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

// FuzzTarget checks the path and the query against net/url's reading of them.
func FuzzTarget(f *testing.F) {
	for _, seed := range []string{"/a/../login?k=a+b&k=%41", "http://h//%6cogin/.", "/x%2f..%2flogin", `/a\b;c#d?k`} {
		f.Add(seed)
	}
	routes := table(f, `routes: [{name: r, path: /login, limits: [{count: 1, period: 1s, by: [query.k]}]}]`)
	f.Fuzz(func(t *testing.T, target string) {
		r := &match.Request{Target: []byte(target)}
		got, err := keys(routes, r)
		parsed, parseErr := url.ParseRequestURI(target)
		if err != nil || parseErr != nil || path.Clean(parsed.Path) != "/login" || strings.Contains(target, ";") {
			return
		}
		want := string(snapshot.AppendFolded(nil, []byte(strings.TrimSpace(parsed.Query().Get("k")))))
		if len(got) == 0 || (want != "" && !strings.Contains(target, "#") && !slices.ContainsFunc(got, func(key match.Key) bool { return string(key.Values[0]) == want })) {
			t.Errorf("net/url reads /login and k=%q, and we count %q", want, describe(got, nil))
		}
	})
}

// FuzzSources reads every other source from the same bytes. With no override, some counter must be charged.
func FuzzSources(f *testing.F) {
	for _, seed := range []string{`/|Cookie: a="b"|Forwarded: for=[::1]|Host: [||{"a":[{"b":1}]}`, multi + "a\r\n\r\n1\r\n--b--", form + "a[b]=%", `/|Authorization: Bearer {"a":`} {
		f.Add(seed)
	}
	var tables []*match.Table
	for _, by := range []string{"cookie.a, host", "body.a.b", "jwt.a, bearer"} {
		tables = append(tables, table(f, `jwt: {verifiedUpstream: true}, clientIP: {source: Header, header: Forwarded, trustedProxies: {cidrs: [0.0.0.0/0]}},
			routes: [{name: r, limits: [{count: 1, period: 1s, keyType: IP, by: [`+by+`]}]}]`))
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, routes := range tables {
			if got, err := keys(routes, request(text)); len(got) == 0 && err == nil {
				t.Error("the request is neither counted nor refused")
			}
		}
	})
}
