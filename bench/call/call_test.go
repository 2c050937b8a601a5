// Package call_test measures a typed client call beside those of go-kit, Kratos
// and go-zero, against nginx.
package call_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/afex/hystrix-go/hystrix"
	"github.com/go-kit/kit/circuitbreaker"
	"github.com/go-kit/kit/sd"
	"github.com/go-kit/kit/sd/lb"
	kithttp "github.com/go-kit/kit/transport/http"
	khttp "github.com/go-kratos/kratos/v2/transport/http"
	"github.com/zeromicro/go-zero/core/logx"
	"github.com/zeromicro/go-zero/core/stat"
	"github.com/zeromicro/go-zero/rest/httpc"

	"github.com/virga/virga/bench/handler"
	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/service"
)

const (
	callers = 32
	timeout = 5 * time.Second
)

// A get asks for /get/{id}?lang={lang} and decodes the answer.
type get func(ctx context.Context, id int64, lang string) (handler.User, error)

// virgaClient is the generated client in a service with nothing configured but
// the address: balancer, retries, hystrix-go, thread isolation, deadline header
// and metrics are all on.
func virgaClient(b *testing.B, addr string) get { return virgaUsers(b, addr).Get }

func virgaUsers(b *testing.B, addr string) *handler.UsersClient {
	return handler.NewUsersClient(virgaService(b, addr).Client(), handler.UsersFallback{})
}

func virgaService(b *testing.B, addr string) *service.Service {
	svc, err := service.New(b.Context(), "caller", service.WithDir(""), service.WithEnviron(), service.WithLogOutput(io.Discard),
		service.WithArgs("--server.port=0", "--users.ribbon.listOfServers="+addr))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(svc.Close)
	return svc
}

// virgaRawClient is an http.Client with the same behind it.
func virgaRawClient(b *testing.B, addr string) get {
	return httpGet(&http.Client{Transport: virgaService(b, addr).Client()}, "users")
}

// pooled keeps a connection for each caller. The peers' default of two would
// have them spend their time connecting.
func pooled(b *testing.B) *http.Transport {
	t := &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true}
	b.Cleanup(t.CloseIdleConnections)
	return t
}

func target(id int64, lang string) string {
	return "/get/" + strconv.FormatInt(id, 10) + "?lang=" + url.QueryEscape(lang)
}

func decode(resp *http.Response) (user handler.User, err error) {
	if resp.StatusCode != http.StatusOK {
		return user, fmt.Errorf("status %s", resp.Status)
	}
	err = json.NewDecoder(resp.Body).Decode(&user)
	return user, err
}

// goKitClient is the stack of go-kit's own examples: hystrix-go around an HTTP
// endpoint, behind a balancer with retries.
func goKitClient(b *testing.B, addr string) get {
	hystrix.ConfigureCommand("kit", hystrix.CommandConfig{Timeout: int(timeout.Milliseconds()), MaxConcurrentRequests: 1000})
	call := kithttp.NewClient(http.MethodGet, &url.URL{Scheme: "http", Host: addr},
		func(_ context.Context, r *http.Request, request any) error {
			args := request.(handler.UsersGetArgs)
			r.URL.Path, r.URL.RawQuery = "/get/"+strconv.FormatInt(args.ID, 10), "lang="+url.QueryEscape(args.Lang)
			return nil
		},
		func(_ context.Context, resp *http.Response) (any, error) { return decode(resp) },
		kithttp.SetClient(&http.Client{Transport: pooled(b)}),
	).Endpoint()
	call = lb.Retry(2, timeout, lb.NewRoundRobin(sd.FixedEndpointer{circuitbreaker.Hystrix("kit")(call)}))
	return func(ctx context.Context, id int64, lang string) (handler.User, error) {
		response, err := call(ctx, handler.UsersGetArgs{ID: id, Lang: lang})
		user, _ := response.(handler.User)
		return user, err
	}
}

// kratosClient has a timeout, but no balancer, breaker or metrics. It is spared
// the reflection with which generated code fills in the path.
func kratosClient(b *testing.B, addr string) get { return kratosGet(kratosConnection(b, addr)) }

func kratosConnection(b *testing.B, addr string) *khttp.Client {
	c, err := khttp.NewClient(b.Context(), khttp.WithEndpoint(addr), khttp.WithTransport(pooled(b)), khttp.WithTimeout(timeout))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = c.Close() })
	return c
}

func kratosGet(c *khttp.Client) get {
	return func(ctx context.Context, id int64, lang string) (user handler.User, err error) {
		err = c.Invoke(ctx, http.MethodGet, target(id, lang), nil, &user, khttp.Operation("/Users/Get"), khttp.PathTemplate("/get/{id}"))
		return user, err
	}
}

// goZeroClient has go-zero's breaker and a timeout, and logs nothing.
func goZeroClient(b *testing.B, addr string) get {
	logx.Disable()
	stat.DisableLog()
	users := httpc.NewServiceWithClient("users", &http.Client{Transport: pooled(b), Timeout: timeout})
	return func(ctx context.Context, id int64, lang string) (user handler.User, err error) {
		resp, err := users.Do(ctx, http.MethodGet, "http://"+addr+target(id, lang), nil)
		if err != nil {
			return user, err
		}
		defer resp.Body.Close()
		return decode(resp)
	}
}

// bareClient has not even a timeout.
func bareClient(b *testing.B, addr string) get {
	return httpGet(&http.Client{Transport: pooled(b)}, addr)
}

func httpGet(c *http.Client, addr string) get {
	return func(ctx context.Context, id int64, lang string) (user handler.User, err error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+target(id, lang), nil)
		if err != nil {
			return user, err
		}
		resp, err := c.Do(req)
		if err != nil {
			return user, err
		}
		defer resp.Body.Close()
		return decode(resp)
	}
}

// BenchmarkCall reports the CPU time of this process for each call.
func BenchmarkCall(b *testing.B) {
	addr := rig.Upstream(b)
	for _, contender := range []struct {
		name string
		make func(*testing.B, string) get
	}{
		{"virga", virgaClient}, {"go-kit", goKitClient}, {"kratos", kratosClient}, {"go-zero", goZeroClient}, {"net-http", bareClient},
		{"virga-raw", virgaRawClient},
	} {
		b.Run(contender.name, func(b *testing.B) {
			get := contender.make(b, addr)
			rig.Measure(b, os.Getpid(), slices.Repeat([]func(context.Context) error{func(ctx context.Context) error {
				user, err := get(ctx, 11, "en")
				if err == nil && user != (handler.User{ID: 11, Name: "Ada"}) {
					err = fmt.Errorf("got %v", user)
				}
				return err
			}}, callers))
		})
	}
}
