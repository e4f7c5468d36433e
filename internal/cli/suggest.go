package cli

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"weir.dev/weir/internal/snapshot"
)

const (
	// One curl is trusted to send this many requests, at this pace.
	mostTries  = 1000
	curlPace   = 10 * time.Millisecond
	shownWhole = 3
)

// suggest words a curl command that runs into the Service's nearest limit.
func suggest(service *snapshot.Service, address string, echoApp bool) string {
	text, fewest := fmt.Sprintf("Try it:\n\n  curl -i %s\n", shellWord("http://"+address+"/")), int64(mostTries+1)
	for _, policy := range service.Policies {
		for _, route := range policy.Routes {
			if route.Defer != nil {
				continue // What is over its limits gets 202.
			}
			for _, limit := range route.Limits {
				if tries := limit.Burst/limit.Cost + 1; tries < fewest && reachedInTurn(&limit, echoApp) {
					fewest = tries
					text = fmt.Sprintf("To get a %d from limit %s:\n\n  %s\n", route.Refusal.Status, limit.Name, curl(&route, &limit, address, tries))
				}
			}
		}
	}
	return text
}

// reachedInTurn reports whether plain requests, one after another, are refused by the limit.
func reachedInTurn(limit *snapshot.Limit, echoApp bool) bool {
	switch {
	case limit.Shadow, limit.MaxDelay > 0, limit.OnMissing == snapshot.MissingSkip:
		return false
	case len(limit.CountOnly) > 0 && (!echoApp || limit.CountOnly[0].GRPC):
		return false
	}
	return limit.Count/limit.Cost <= int64(limit.Period/curlPace)
}

func curl(route *snapshot.Route, limit *snapshot.Limit, address string, tries int64) string {
	words := []string{"curl", "-i"}
	if tries > shownWhole {
		words = []string{"curl", "-s", "-o", "/dev/null", "-w", `%{http_code}\n`}
	}
	switch {
	case len(route.Methods) == 0 || slices.Contains(route.Methods, "GET"):
	case route.Methods[0] == "HEAD":
		words = append(words, "--head")
	default:
		words = append(words, "-X", route.Methods[0])
	}
	if len(route.Hosts) > 0 {
		words = append(words, "-H", "Host: "+strings.Replace(route.Hosts[0], "*", "www", 1))
	}
	for _, header := range route.Headers {
		switch {
		case header.Absent:
			words = append(words, "-H", header.Name+":")
		case header.Value != nil:
			words = append(words, "-H", header.Name+": "+*header.Value)
		default:
			words = append(words, "-H", header.Name+": example")
		}
	}
	query := fmt.Sprintf("?try=[1-%d]", tries)
	if len(limit.CountOnly) > 0 {
		query += fmt.Sprint("&status=", limit.CountOnly[0].From)
	}
	words = append(words, "http://"+address+examplePath(route.Path)+query)
	for i, word := range words {
		words[i] = shellWord(word)
	}
	return strings.Join(words, " ")
}

func examplePath(pattern snapshot.Pattern) string {
	var parts []string
	for _, segment := range pattern.Segments {
		if segment.Param != "" {
			segment.Literal = "1"
		}
		parts = append(parts, url.PathEscape(segment.Literal))
	}
	if pattern.Prefix {
		parts = append(parts, "example")
	}
	return "/" + strings.Join(parts, "/")
}

var plainWord = regexp.MustCompile(`^[\w./:-]+$`)

func shellWord(word string) string {
	if plainWord.MatchString(word) {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
