package probe

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
)

const maxRedirects = 10

func (p Probe) get(ctx context.Context, target Target) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.url(target, p.Path), nil)
	if err != nil {
		return 0, err
	}
	request.Header = http.Header{"User-Agent": {target.UserAgent}, "Accept": {"*/*"}}
	maps.Copy(request.Header, p.Header)
	if request.Header.Get("Accept") == "" {
		request.Header.Del("Accept")
	}
	request.Host = request.Header.Get("Host")

	client := http.Client{Transport: p.transport(target), CheckRedirect: stayOnPod}
	response, err := client.Do(request)
	if p.Kind == Hook && errors.Is(err, http.ErrSchemeMismatch) {
		// The kubelet retries such a hook in the clear, without its credentials.
		p.TLS, p.Header = false, p.Header.Clone()
		p.Header.Del("Authorization")
		return p.get(ctx, target)
	}
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	if _, err := readBody(response); err != nil && p.Kind != Hook {
		return 0, err
	}
	if response.StatusCode < http.StatusOK {
		return 0, fmt.Errorf("the app answered %s", response.Status)
	}
	return response.StatusCode, nil
}

// stayOnPod makes a redirect to another host the final answer, which the kubelet takes as a success.
func stayOnPod(next *http.Request, earlier []*http.Request) error {
	if next.URL.Hostname() != earlier[0].URL.Hostname() {
		return http.ErrUseLastResponse
	}
	if len(earlier) >= maxRedirects {
		return fmt.Errorf("the app redirected %d times", maxRedirects)
	}
	return nil
}
