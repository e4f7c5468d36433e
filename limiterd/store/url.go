package store

import (
	"cmp"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// The login runs to the last @, so that most passwords work as they are typed. net/url
// could not read a list of hosts.
var (
	urlSyntax  = regexp.MustCompile(`^redis(s?)(?:\+(sentinel|cluster))?://(?:(.*)@)?([^/?@]+)/?([^?@]*)(?:\?([^@]*))?$`)
	hostSyntax = regexp.MustCompile(`^(?:([\w.-]+)|\[([\da-fA-F:.]+)\])(?::(\d{1,5}))?$`)
)

// These errors do not quote the URL, as it may hold a password.
var (
	errURL = errors.New("the Redis URL is not valid: write redis://[USER:PASSWORD@]HOST:PORT, " +
		"redis+sentinel://HOST:PORT,HOST:PORT/NAME or redis+cluster://HOST:PORT, with rediss for TLS")
	errLogin    = errors.New("the login in the Redis URL is not valid: write USER:PASSWORD@ or :PASSWORD@, with each % as %25")
	errHosts    = errors.New("the Redis URL lists several hosts: start it with redis+sentinel:// or redis+cluster://")
	errPrimary  = errors.New("the Redis URL does not name the primary that the Sentinels monitor: end it with /NAME, such as /mymaster")
	errDatabase = errors.New("the path of the Redis URL is not a database: write a number such as /0, or none for a Cluster")
	errOption   = errors.New("the Redis URL has an option that does not apply: serverName goes with rediss, and sentinelLogin with +sentinel")
)

// location is what a URL says.
type location struct {
	redis.UniversalOptions
	// ownSentinelLogin is set if the Sentinels do not take Redis's login.
	ownSentinelLogin bool
}

func parseURL(text string) (l location, err error) {
	parts := urlSyntax.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return l, errURL
	}
	secure, topology, login, hosts, database, query := parts[1] != "", parts[2], parts[3], parts[4], parts[5], parts[6]
	if secure {
		l.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if l.Username, l.Password, err = parseLogin(login); err != nil {
		return l, err
	}
	port := "6379"
	if topology == "sentinel" {
		port = "26379"
		l.MasterName, database, _ = strings.Cut(database, "/")
		if l.MasterName == "" {
			return l, errPrimary
		}
	}
	for host := range strings.SplitSeq(hosts, ",") {
		address := hostSyntax.FindStringSubmatch(strings.TrimSpace(host))
		if address == nil {
			return l, errURL
		}
		l.Addrs = append(l.Addrs, net.JoinHostPort(address[1]+address[2], cmp.Or(address[3], port)))
	}
	if topology == "" && len(l.Addrs) > 1 {
		return l, errHosts
	}
	number, err := strconv.ParseUint(cmp.Or(database, "0"), 10, 16)
	l.DB, l.IsClusterMode = int(number), topology == "cluster"
	if err != nil || (l.IsClusterMode && l.DB != 0) {
		return l, errDatabase
	}
	err = l.parseOptions(query)
	return l, err
}

func (l *location) parseOptions(query string) (err error) {
	for option := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' }) {
		switch name, value, _ := strings.Cut(option, "="); {
		case name == "serverName" && l.TLSConfig != nil:
			l.TLSConfig.ServerName = value
		case name == "sentinelLogin" && l.MasterName != "":
			l.ownSentinelLogin = true
			if l.SentinelUsername, l.SentinelPassword, err = parseLogin(value); err != nil {
				return err
			}
		default:
			return errOption
		}
	}
	return nil
}

// parseLogin reads USER:PASSWORD. A lone word is a password, as it is to redis-cli.
func parseLogin(text string) (user, password string, err error) {
	user, password, both := strings.Cut(text, ":")
	if !both {
		user, password = "", text
	}
	user, userErr := url.PathUnescape(user)
	password, passwordErr := url.PathUnescape(password)
	if userErr != nil || passwordErr != nil {
		return "", "", errLogin
	}
	return user, password, nil
}
