// Package memnet joins HTTP handlers without sockets, so that tests of leases
// and failover can run on the clock of testing/synctest.
package memnet

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync"
)

// A Network is an http.RoundTripper. The zero value has no hosts.
type Network struct{ hosts sync.Map }

// Serve has h answer for host, in place of any earlier handler.
func (n *Network) Serve(host string, h http.Handler) { n.hosts.Store(host, h) }

// Cut refuses connections to host.
func (n *Network) Cut(host string) { n.hosts.Delete(host) }

// Freeze accepts requests for host and never answers them.
func (n *Network) Freeze(host string) {
	n.Serve(host, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
}

// RoundTrip implements [http.RoundTripper].
func (n *Network) RoundTrip(r *http.Request) (*http.Response, error) {
	h, ok := n.hosts.Load(r.URL.Host)
	if !ok {
		return nil, fmt.Errorf("dial %s: connection refused", r.URL.Host)
	}
	w := httptest.NewRecorder()
	h.(http.Handler).ServeHTTP(w, r)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return w.Result(), nil
}
