package sick

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/afex/hystrix-go/hystrix"
	"github.com/go-kit/kit/circuitbreaker"
	"github.com/go-kit/kit/sd"
	kitlb "github.com/go-kit/kit/sd/lb"
	kithttp "github.com/go-kit/kit/transport/http"
	kratoslog "github.com/go-kratos/kratos/v2/log"
	"github.com/go-kratos/kratos/v2/selector"
	"github.com/go-kratos/kratos/v2/selector/p2c"
	"github.com/go-kratos/kratos/v2/selector/wrr"
	kratoshttp "github.com/go-kratos/kratos/v2/transport/http"

	"github.com/virga/virga/bench/internal/grpcrig"
	"github.com/virga/virga/client"
)

var contenders = []contender{
	{"virga", virga(client.Service{})},
	{"kratos", kratos(wrr.NewBuilder())}, // its default
	{"kratos-p2c", kratos(p2c.NewBuilder())},
	{"go-kit", goKit},
}

var (
	virgaHedging        = virga(client.Service{Hedge: &client.Hedge{Enabled: true}})
	virgaWithoutBreaker = virga(client.Service{Breaker: new(false)})
)

type user struct{ ID int }

var serial atomic.Int64

// uniqueName keeps runs apart, since hystrix-go's circuits are global.
func uniqueName() string { return fmt.Sprint("users", serial.Add(1)) }

func decode(_ context.Context, resp *http.Response) (any, error) {
	if resp.StatusCode != http.StatusOK {
		return nil, errors.New(resp.Status)
	}
	var u user
	err := json.NewDecoder(resp.Body).Decode(&u)
	return u, err
}

// pooled gives the peers as many idle connections as they can use.
func pooled(b *testing.B) *http.Transport {
	t := &http.Transport{MaxIdleConnsPerHost: 1024}
	b.Cleanup(t.CloseIdleConnections)
	return t
}

func virga(s client.Service) func(*testing.B, []string) func(context.Context) error {
	return func(b *testing.B, addrs []string) func(context.Context) error {
		name := uniqueName()
		s.Servers = addrs
		c, err := client.New(client.Settings{Services: map[string]client.Service{name: s}}, client.Options{})
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(c.Close)
		hc := &http.Client{Transport: c}
		return func(ctx context.Context) error {
			req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+name+"/get/11", nil)
			if err != nil {
				return err
			}
			resp, err := hc.Do(req)
			if err != nil {
				return err
			}
			defer resp.Body.Close()
			_, err = decode(ctx, resp)
			return err
		}
	}
}

func kratos(rule selector.Builder) func(*testing.B, []string) func(context.Context) error {
	return func(b *testing.B, addrs []string) func(context.Context) error {
		kratoslog.SetLogger(kratoslog.NewStdLogger(io.Discard))
		selector.SetGlobalSelector(rule)
		c, err := kratoshttp.NewClient(b.Context(), kratoshttp.WithEndpoint("discovery:///users"),
			kratoshttp.WithDiscovery(grpcrig.KratosRegistry("http", addrs)), kratoshttp.WithBlock(), kratoshttp.WithTransport(pooled(b)))
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(func() { _ = c.Close() })
		return func(ctx context.Context) error {
			return c.Invoke(ctx, http.MethodGet, "/get/11", nil, &user{})
		}
	}
}

// goKit is the usual stack: a hystrix-go circuit for each instance, round robin,
// and two attempts, as virga makes.
func goKit(b *testing.B, addrs []string) func(context.Context) error {
	hc := &http.Client{Transport: pooled(b)}
	var endpoints sd.FixedEndpointer
	for _, addr := range addrs {
		name := uniqueName()
		hystrix.ConfigureCommand(name, hystrix.CommandConfig{Timeout: 5000, MaxConcurrentRequests: 1000})
		get := kithttp.NewClient(http.MethodGet, &url.URL{Scheme: "http", Host: addr, Path: "/get/11"},
			func(context.Context, *http.Request, any) error { return nil }, decode, kithttp.SetClient(hc))
		endpoints = append(endpoints, circuitbreaker.Hystrix(name)(get.Endpoint()))
	}
	call := kitlb.Retry(2, 10*time.Second, kitlb.NewRoundRobin(endpoints))
	return func(ctx context.Context) error {
		_, err := call(ctx, nil)
		return err
	}
}
