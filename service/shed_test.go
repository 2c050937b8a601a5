package service_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/virga/virga/gateway"
	"github.com/virga/virga/gateway/zuul"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

// oneAtATime serves /work at 50 calls a second.
func oneAtATime() http.Handler {
	busy := make(chan struct{}, 1)
	mux := http.NewServeMux()
	mux.HandleFunc("/work", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case busy <- struct{}{}:
			time.Sleep(20 * time.Millisecond)
			<-busy
		case <-r.Context().Done():
		}
	})
	return mux
}

// flood sends /work four times what it can take, until the test ends. The channel
// gets the first refusal's header.
func flood(t *testing.T, i instance) <-chan http.Header {
	refused := make(chan http.Header, 1)
	transport := &http.Transport{MaxIdleConnsPerHost: 500}
	call := func() {
		req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+i.Addr()+"/work", nil)
		httpapi.SetTimeout(req.Header, time.Second)
		req.Header.Set("Origin", "https://shop.example")
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return
		}
		defer resp.Body.Close()
		_, _ = io.Copy(io.Discard, resp.Body)
		if reason, _ := httpapi.Refused(resp); reason == httpapi.Overloaded && resp.StatusCode == http.StatusServiceUnavailable {
			select {
			case refused <- resp.Header:
			default:
			}
		}
	}
	var calls sync.WaitGroup
	calls.Go(func() {
		ctx, cancel := context.WithTimeout(t.Context(), testkit.MaxWait)
		defer cancel()
		for at := time.Now(); ctx.Err() == nil; at = at.Add(5 * time.Millisecond) {
			time.Sleep(time.Until(at))
			calls.Go(call)
		}
	})
	t.Cleanup(func() {
		calls.Wait()
		transport.CloseIdleConnections()
	})
	return refused
}

func TestAnOverloadedServiceShedsLoadButStaysManageable(t *testing.T) {
	testkit.Slow(t, "keeps a service under load for seconds")
	t.Parallel()
	i := launch(t, ledger(oneAtATime()))
	select {
	case h := <-flood(t, i):
		if h.Get("Retry-After") != "1" {
			t.Errorf("Retry-After = %q", h.Get("Retry-After"))
		}
	case <-time.After(testkit.MaxWait):
		t.Fatal("nothing was refused")
	}
	i.awaitLog(t, "shedding load")
	i.expect(t, "GET /actuator/health", http.StatusOK, "UP")
	i.expect(t, "GET /health", http.StatusOK, "UP")
	if _, metrics := send(t, http.MethodGet, "http://"+i.Addr()+"/actuator/prometheus", ""); !strings.Contains(metrics, "\nvirga_shed_refused_requests_total") {
		t.Error("the metrics do not count refusals")
	}
}

func TestAPageCanReadAGatewaysRefusal(t *testing.T) {
	testkit.Slow(t, "keeps a service under load for seconds")
	t.Parallel()
	app := zuul.App(func(_ *service.Service, opts *gateway.Options) error {
		opts.Local = oneAtATime()
		return nil
	})
	i := launch(t, app, "--zuul.routes.all.path=/**", "--zuul.routes.all.url=forward:/", "--virga.gateway.cors.allowed-origins=https://shop.example")
	select {
	case h := <-flood(t, i):
		if h.Get("Access-Control-Allow-Origin") != "https://shop.example" {
			t.Errorf("the refusal has the headers %v", h)
		}
	case <-time.After(testkit.MaxWait):
		t.Fatal("nothing was refused")
	}
}

func TestSheddingCanBeTurnedOff(t *testing.T) {
	testkit.Slow(t, "keeps a service under load for seconds")
	t.Parallel()
	i := launch(t, ledger(oneAtATime()), "--virga.shed.enabled=false")
	select {
	case <-flood(t, i):
		t.Error("a request was refused")
	case <-time.After(3 * time.Second):
	}
	if strings.Contains(i.log.String(), "virga.shed") {
		t.Error("the key was reported as having no effect")
	}
}

func TestStreamsThatViewersCloseAreNotShed(t *testing.T) {
	testkit.Slow(t, "keeps a service under load for seconds")
	t.Parallel()
	mux := http.NewServeMux()
	mux.HandleFunc("/events", func(w http.ResponseWriter, r *http.Request) {
		length, _ := time.ParseDuration(r.URL.RawQuery)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-time.After(length):
		case <-r.Context().Done():
		}
	})
	i := launch(t, ledger(mux))
	for range 6 {
		i.expect(t, "GET /events?0s", http.StatusOK, "")
	}

	transport := &http.Transport{}
	defer transport.CloseIdleConnections()
	var viewers sync.WaitGroup
	arrivals := time.NewTicker(10 * time.Millisecond)
	defer arrivals.Stop()
	for n := range 200 {
		<-arrivals.C
		viewers.Go(func() {
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+i.Addr()+"/events?400ms", nil)
			resp, err := transport.RoundTrip(req)
			if err != nil {
				t.Error(err)
				return
			}
			defer resp.Body.Close()
			if resp.StatusCode != http.StatusOK {
				t.Errorf("stream %d got %s", n, resp.Status)
			}
			if n%3 > 0 { // this viewer leaves just before the end
				defer time.AfterFunc(360*time.Millisecond, func() { _ = resp.Body.Close() }).Stop()
			}
			_, _ = io.Copy(io.Discard, resp.Body)
		})
	}
	viewers.Wait()
}
