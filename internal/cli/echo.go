package cli

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// newEchoApp stands in for the user's app. It answers with the head of the request, after
// ?delay=1s and with ?status=401 if asked, so that every kind of limit can be tried.
func newEchoApp() *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{Handler: http.HandlerFunc(echo), Protocols: &protocols}
}

func echo(w http.ResponseWriter, r *http.Request) {
	size, _ := io.Copy(io.Discard, r.Body)
	query := r.URL.Query()
	if delay, err := time.ParseDuration(query.Get("delay")); err == nil {
		select {
		case <-time.After(delay):
		case <-r.Context().Done():
		}
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	if status, _ := strconv.Atoi(query.Get("status")); status >= 200 && status <= 599 {
		w.WriteHeader(status)
	}
	fmt.Fprintf(w, "%s %s %s\r\nHost: %s\r\n", r.Method, r.RequestURI, r.Proto, r.Host)
	_ = r.Header.Write(w)
	if size > 0 {
		fmt.Fprintf(w, "(and a body of %d bytes)\r\n", size)
	}
	fmt.Fprint(w, "\r\n")
}
