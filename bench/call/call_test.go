// Package call_test measures a typed client call beside those of go-kit, Kratos
// and go-zero, against nginx.
package call_test

import (
	"context"
	"crypto/tls"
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

// An upstream is the server to call, and how.
type upstream struct {
	addr string
	tls  *tls.Config // the peers' settings; nil without TLS
	keys []string    // virga's
	h2   bool        // the peers use HTTP/2
}

func (u upstream) scheme() string {
	if u.tls != nil {
		return "https"
	}
	return "http"
}

func (u upstream) url() string { return u.scheme() + "://" + u.addr }

// virgaClient is the generated client in a service with nothing configured but
// the address: balancer, retries, hystrix-go, thread isolation, deadline header
// and metrics are all on.
func virgaClient(b *testing.B, to upstream) get { return virgaUsers(b, to).Get }

func virgaUsers(b *testing.B, to upstream) *handler.UsersClient {
	return handler.NewUsersClient(virgaService(b, to).Client(), handler.UsersFallback{})
}

func virgaService(b *testing.B, to upstream) *service.Service {
	svc, err := service.New(b.Context(), "caller", service.WithDir(""), service.WithEnviron(), service.WithLogOutput(io.Discard),
		service.WithArgs(append(to.keys, "--server.port=0", "--users.ribbon.listOfServers="+to.url())...))
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(svc.Close)
	return svc
}

// virgaRawClient is an http.Client with the same behind it.
func virgaRawClient(b *testing.B, to upstream) get {
	return httpGet(&http.Client{Transport: virgaService(b, to).Client()}, "http://users")
}

// pooled keeps a connection for each caller. The peers' default of two would
// have them spend their time connecting.
func pooled(b *testing.B, to upstream) *http.Transport {
	t := &http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true, TLSClientConfig: to.tls.Clone(), ForceAttemptHTTP2: to.h2}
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
func goKitClient(b *testing.B, to upstream) get {
	hystrix.ConfigureCommand("kit", hystrix.CommandConfig{Timeout: int(timeout.Milliseconds()), MaxConcurrentRequests: 1000})
	call := kithttp.NewClient(http.MethodGet, &url.URL{Scheme: to.scheme(), Host: to.addr},
		func(_ context.Context, r *http.Request, request any) error {
			args := request.(handler.UsersGetArgs)
			r.URL.Path, r.URL.RawQuery = "/get/"+strconv.FormatInt(args.ID, 10), "lang="+url.QueryEscape(args.Lang)
			return nil
		},
		func(_ context.Context, resp *http.Response) (any, error) { return decode(resp) },
		kithttp.SetClient(&http.Client{Transport: pooled(b, to)}),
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
func kratosClient(b *testing.B, to upstream) get { return kratosGet(kratosConnection(b, to)) }

func kratosConnection(b *testing.B, to upstream) *khttp.Client {
	c, err := khttp.NewClient(b.Context(), khttp.WithEndpoint(to.url()), khttp.WithTransport(pooled(b, to)), khttp.WithTimeout(timeout))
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
func goZeroClient(b *testing.B, to upstream) get {
	logx.Disable()
	stat.DisableLog()
	users, base := httpc.NewServiceWithClient("users", &http.Client{Transport: pooled(b, to), Timeout: timeout}), to.url()
	return func(ctx context.Context, id int64, lang string) (user handler.User, err error) {
		resp, err := users.Do(ctx, http.MethodGet, base+target(id, lang), nil)
		if err != nil {
			return user, err
		}
		defer resp.Body.Close()
		return decode(resp)
	}
}

// bareClient has not even a timeout.
func bareClient(b *testing.B, to upstream) get {
	return httpGet(&http.Client{Transport: pooled(b, to)}, to.url())
}

func httpGet(c *http.Client, base string) get {
	return func(ctx context.Context, id int64, lang string) (user handler.User, err error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, base+target(id, lang), nil)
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

type contender struct {
	name string
	make func(*testing.B, upstream) get
}

// compare reports the CPU time of this process for each call.
func compare(b *testing.B, to upstream, contenders ...contender) {
	for _, c := range contenders {
		b.Run(c.name, func(b *testing.B) {
			get := c.make(b, to)
			rig.Measure(b, os.Getpid(), slices.Repeat([]rig.Caller{func(ctx context.Context) error {
				user, err := get(ctx, 11, "en")
				if err == nil && user != (handler.User{ID: 11, Name: "Ada"}) {
					err = fmt.Errorf("got %v", user)
				}
				return err
			}}, callers))
		})
	}
}

func BenchmarkCall(b *testing.B) {
	virga, kratos, goZero := contender{"virga", virgaClient}, contender{"kratos", kratosClient}, contender{"go-zero", goZeroClient}
	bare, c := contender{"net-http", bareClient}, rig.NewCertificate(b)
	b.Run("plain", func(b *testing.B) {
		compare(b, upstream{addr: rig.Upstream(b)}, virga, kratos, goZero, contender{"go-kit", goKitClient}, bare, contender{"virga-raw", virgaRawClient})
	})
	keys := []string{"--virga.client.tls.ca-file=" + c.File}
	b.Run("TLS", func(b *testing.B) {
		to := upstream{addr: rig.SecureUpstream(b, c, false), tls: c.Config, keys: keys}
		compare(b, to, virga, kratos, goZero, bare)
		to.h2, to.keys = true, append(to.keys, "--virga.http.fast-path=false")
		compare(b, to, contender{"kratos on HTTP2", kratosClient}, contender{"virga on HTTP2", virgaClient})
	})
	b.Run("mutual TLS", func(b *testing.B) {
		keys := append(keys, "--virga.client.tls.cert-file="+c.File, "--virga.client.tls.key-file="+c.KeyFile)
		compare(b, upstream{addr: rig.SecureUpstream(b, c, true), tls: c.Config, keys: keys}, virga, kratos, goZero)
	})
}
