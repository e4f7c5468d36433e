package compile

import (
	"cmp"
	"encoding/json"
	"maps"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"weir.dev/weir/api/v1alpha1"
	"weir.dev/weir/internal/snapshot"
)

// framingHeaders decide where a message ends, so only the sidecar may write them.
var framingHeaders = []string{"connection", "content-length", "keep-alive", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade"}

var originSyntax = regexp.MustCompile(`^(\*|[a-z][a-z0-9+.-]*://[\w.:\[\]-]+)$`)

func (c *compiler) refusal(at *field.Path, spec *v1alpha1.Refusal) snapshot.Refusal {
	if spec == nil {
		return snapshot.Refusal{Status: http.StatusTooManyRequests}
	}
	compiled := snapshot.Refusal{Status: cmp.Or(int(spec.Status), http.StatusTooManyRequests), Body: spec.Body}
	bodiless := slices.Contains([]int{http.StatusNoContent, http.StatusResetContent, http.StatusNotModified}, compiled.Status)
	switch {
	case bodiless && spec.Body != nil && *spec.Body != "":
		c.forbidden(at.Child("body"), "a response of this status has no body: remove it, or use another status")
	case spec.Body == nil && spec.ContentType != "":
		c.forbidden(at.Child("contentType"), "it describes body: set body too, or remove it")
	case bodiless:
		compiled.Body = new("")
	case spec.Body != nil:
		compiled.ContentType = c.contentType(at.Child("contentType"), spec.ContentType, *spec.Body)
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Headers)) {
		at, value := at.Child("headers").Key(name), strings.TrimSpace(string(spec.Headers[name]))
		switch lower := c.headerName(at, name); {
		case lower == "content-type":
			c.forbidden(at, "set contentType instead")
		case slices.Contains(framingHeaders, lower):
			c.forbidden(at, "the sidecar frames the response itself: remove this header")
		case !httpguts.ValidHeaderFieldValue(value):
			c.invalid(at, value, "use one line of text")
		}
		compiled.Headers = append(compiled.Headers, snapshot.Header{Name: name, Value: value})
	}
	for i, origin := range spec.CORSOrigins {
		if !originSyntax.MatchString(strings.ToLower(origin)) {
			c.invalid(at.Child("corsOrigins").Index(i), origin, "use an origin such as https://shop.example.com, with no path or final /, or * for any")
		}
		compiled.CORSOrigins = append(compiled.CORSOrigins, strings.ToLower(origin))
	}
	return compiled
}

func (c *compiler) contentType(at *field.Path, stated, body string) string {
	if stated == "" {
		stated = "text/plain"
		if json.Valid([]byte(body)) && strings.ContainsAny(strings.TrimSpace(body)[:1], "{[") {
			stated = "application/json"
		}
	}
	mediaType, params, err := mime.ParseMediaType(stated)
	if err != nil || !strings.Contains(mediaType, "/") {
		c.invalid(at, stated, "use a media type such as application/json or text/html")
		return ""
	}
	textual := strings.HasPrefix(mediaType, "text/") || strings.HasSuffix(mediaType, "json") || strings.HasSuffix(mediaType, "xml")
	if textual && params["charset"] == "" {
		params["charset"] = "utf-8"
	}
	return mime.FormatMediaType(mediaType, params)
}
