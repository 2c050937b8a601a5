package service_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/virga/virga/client"
	"github.com/virga/virga/resilience"
)

// callTyped calls a backend that answers status and a page, and returns how often that was reached.
func callTyped(t *testing.T, method string, status, times int, keys string) (requests int64, err error) {
	t.Helper()
	var count atomic.Int64
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if count.Add(1); r.UserAgent() != "shop (linux, amd64)" {
			t.Errorf("the user agent is %q", r.UserAgent())
		}
		http.Error(w, "<html>", status)
	}))
	defer backend.Close()
	flags := []string{"--stock.ribbon.listOfServers=" + backend.URL, "--feign.client.config.stock.default-request-headers.User-Agent=shop (linux, amd64)"}
	for key := range strings.FieldsSeq(keys) {
		flags = append(flags, "--"+key)
	}
	svc := launch(t, ledger(http.NewServeMux()), flags...)
	m := client.NewMethod[struct{}, []int](client.NewAPI(svc.Client(), "Stock", "stock"), "Call"+strconv.Itoa(status), method+" /", nil)
	for range times {
		_, err = m.Call(t.Context(), struct{}{})
	}
	return count.Load(), err
}

func TestARetryInstanceWorksWithTheClientsKeys(t *testing.T) {
	const (
		instance = "resilience4j.retry.instances.stock."
		balancer = "spring.cloud.loadbalancer.retry."
		anyError = instance + "retry-exceptions=feign.FeignException "
	)
	for _, c := range []struct {
		method string
		status int
		keys   string
		want   int64
	}{
		{"POST", 500, balancer + "enabled=false " + balancer + "retry-on-all-operations=true", 1},
		{"GET", 429, "", 1},
		{"GET", 429, balancer + "retryable-status-codes=429", 3},
		{"GET", 404, anyError, 3},
		{"GET", 404, anyError + "feign.client.config.stock.dismiss404=true", 1},
	} {
		if got, _ := callTyped(t, c.method, c.status, 1, instance+"wait-duration=1ms "+c.keys); got != c.want {
			t.Errorf("%+v: got %d requests", c, got)
		}
	}
}

func TestAnAnswerThatCannotBeDecodedIsAFeignException(t *testing.T) {
	const instance = "resilience4j.circuitbreaker.instances.stock."
	requests, err := callTyped(t, "GET", 200, 3, instance+"sliding-window-size=2 "+instance+"record-exceptions=feign.FeignException")
	if requests != 2 || !errors.Is(err, resilience.ErrOpen) {
		t.Errorf("got %v after %d requests", err, requests)
	}
}
