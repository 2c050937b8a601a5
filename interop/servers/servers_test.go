// Package servers compares virga's config server, registry and management
// endpoints with Spring's, and runs Java clients against them.
package servers

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

// An instance is a running Go service.
type instance struct {
	*service.Service
	stop func()
}

// launch runs app on a free loopback port. Each of keys is "key=value" and acts
// as a flag.
func launch(t *testing.T, app service.App, keys ...string) instance {
	t.Helper()
	args := flags(append([]string{"server.address=127.0.0.1", "server.port=0", "logging.level.root=warn", "virga.shutdown.linger=0"}, keys...))
	svc, err := app.New(t.Context(), service.WithArgs(args...), service.WithEnviron(), service.WithDir(""), service.WithLogOutput(t.Output()))
	must(t, err)
	t.Cleanup(svc.Close)
	handler, err := app.Build(svc)
	must(t, err)
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context())) // so that the servers stop last
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := svc.Run(ctx, handler); err != nil {
			t.Errorf("%s: %v", app.Name, err)
		}
	}()
	stop := func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return instance{svc, stop}
}

// idle returns a service with no routes of its own.
func idle(name string) service.App {
	return service.App{Name: name, Build: func(*service.Service) (http.Handler, error) { return http.NewServeMux(), nil }}
}

func flags(keys []string) (args []string) {
	for _, key := range keys {
		args = append(args, "--"+key)
	}
	return args
}

// eurekaClient returns the keys that make a Java or Go service a prompt client
// of the registry at url.
func eurekaClient(url string, more ...string) []string {
	return append([]string{
		"eureka.client.service-url.defaultZone=" + url + "/eureka/", "eureka.client.registry-fetch-interval-seconds=1",
		"eureka.instance.hostname=127.0.0.1", "eureka.instance.ip-address=127.0.0.1", "eureka.instance.lease-renewal-interval-in-seconds=1",
	}, more...)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A reply is a whole HTTP response.
type reply struct {
	status          int
	mediaType, body string
}

// send makes a request. Each of headers is "Name: value".
func send(t *testing.T, method, url, body string, headers ...string) reply {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	must(t, err)
	req.Header.Set("Content-Type", "application/json")
	for _, h := range headers {
		name, value, _ := strings.Cut(h, ": ")
		req.Header.Set(name, value)
	}
	resp, err := http.DefaultClient.Do(req)
	must(t, err)
	status, text := testkit.Answer(resp, nil)
	return reply{status, resp.Header.Get("Content-Type"), text}
}

func get(t *testing.T, url string, headers ...string) reply {
	t.Helper()
	return send(t, http.MethodGet, url, "", headers...)
}

// decode reads the JSON of a successful reply. Numbers keep their spelling.
func decode[T any](t *testing.T, r reply) (v T) {
	t.Helper()
	d := json.NewDecoder(bytes.NewReader([]byte(r.body)))
	d.UseNumber()
	if err := d.Decode(&v); err != nil || r.status != http.StatusOK {
		t.Fatalf("%d %.1000s: %v", r.status, r.body, err)
	}
	return v
}

func keysOf[V any](m map[string]V) string { return strings.Join(slices.Sorted(maps.Keys(m)), " ") }
