// Package fleets_test measures virga beside Spring Boot 3.5 and Spring Cloud Gateway, on the
// same keys, and whole systems of a gateway and two services. The Java programs are in
// interop/speed.
package fleets_test

import (
	"context"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-kratos/kratos/v2/middleware/auth/jwt"
	"github.com/go-kratos/kratos/v2/middleware/recovery"
	"github.com/go-kratos/kratos/v2/middleware/tracing"
	khttp "github.com/go-kratos/kratos/v2/transport/http"
	gojwt "github.com/golang-jwt/jwt/v5"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/virga/virga/auth/oauth2client"
	"github.com/virga/virga/auth/resourceserver"
	"github.com/virga/virga/bench/handler"
	"github.com/virga/virga/bench/internal/rig"
	"github.com/virga/virga/internal/test/spring"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/observe/otlp"
	"github.com/virga/virga/service"
)

func TestMain(m *testing.M) {
	rig.Main(m, map[string]func([]string) error{"virga": virgaService, "kratos": kratosService})
}

// virgaService passes each request on to the service "users" if it has one, or else answers it.
func virgaService(args []string) error {
	service.Main(service.App{
		Name: "shop", Modules: []service.Module{resourceserver.Module(), oauth2client.Module(), otlp.Module()},
		Build: func(svc *service.Service) (http.Handler, error) {
			mux, users := http.NewServeMux(), handler.Users(handler.Echo{})
			if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--users.") }) {
				users = handler.NewUsersClient(svc.Client(), handler.UsersFallback{})
			}
			handler.MountUsers(mux, users)
			return mux, nil
		},
	}, service.WithEnviron(), service.WithArgs(args...))
	return nil
}

// kratosService is the same with Kratos's own middleware for recovery, tracing and tokens.
func kratosService(args []string) error {
	addr, next, collector := args[0], args[1], args[2]
	c, certErr := rig.LoadCertificate(args[3], args[4])
	der, _ := base64.StdEncoding.DecodeString(args[5])
	issuerKey, keyErr := x509.ParsePKIXPublicKey(der)
	exporter, traceErr := otlptracehttp.New(context.Background(), otlptracehttp.WithEndpointURL(collector))
	if err := errors.Join(certErr, keyErr, traceErr); err != nil {
		return err
	}
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.TraceIDRatioBased(sampled)))))
	client, err := khttp.NewClient(context.Background(), khttp.WithEndpoint(next), khttp.WithMiddleware(tracing.Client()),
		khttp.WithTransport(&http.Transport{MaxIdleConnsPerHost: 1024, DisableCompression: true, TLSClientConfig: c.Config.Clone()}))
	if err != nil {
		return err
	}
	server := khttp.NewServer(khttp.Address(addr), khttp.TLSConfig(c.Config), khttp.Middleware(recovery.Recovery(), tracing.Server(),
		jwt.Server(func(*gojwt.Token) (any, error) { return issuerKey, nil }, jwt.WithSigningMethod(gojwt.SigningMethodRS256))))
	server.Route("/").GET("/get/{id}", func(call khttp.Context) error {
		var in struct {
			ID   int64  `json:"id"`
			Lang string `json:"lang"`
		}
		if err := errors.Join(call.BindQuery(&in), call.BindVars(&in)); err != nil {
			return err
		}
		out, err := call.Middleware(func(ctx context.Context, _ any) (any, error) {
			if next == "" {
				return handler.Echo{}.Get(ctx, in.ID, in.Lang)
			}
			var user handler.User
			header := http.Header{"Authorization": call.Header()["Authorization"]}
			err := client.Invoke(ctx, http.MethodGet, call.Request().RequestURI, nil, &user, khttp.Header(&header))
			return user, err
		})(call, &in)
		if err != nil {
			return err
		}
		return call.Result(http.StatusOK, out)
	})
	return server.Start(context.Background())
}

// A program is a running server.
type program struct {
	url string
	pid int
}

// listening returns a URL on a free port, and the keys that make virga or Spring serve it.
func listening(b *testing.B, keys []string) (url string, all []string) {
	addr := testkit.FreeAddr(b)
	_, port, _ := net.SplitHostPort(addr)
	url = "http://" + addr
	if slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, "--server.ssl.") }) {
		url = "https://" + addr
	}
	return url, slices.Concat(keys, []string{"--server.address=127.0.0.1", "--server.port=" + port})
}

const target = "/get/11?lang=Ada"

func startService(b *testing.B, keys ...string) program {
	url, keys := listening(b, keys)
	return program{url, rig.Start(b, rig.Child(b, "virga", keys...), url+target)}
}

func startGateway(b *testing.B, keys ...string) program {
	url, keys := listening(b, keys)
	return program{url, rig.Start(b, exec.CommandContext(b.Context(), testkit.BuildVirga(b), append([]string{"gateway"}, keys...)...), url+"/users"+target)}
}

// startSpring runs a program of interop/speed with the JVM's default options. Unless it checks
// tokens, it has neither Spring Security nor the actuator, and so keeps no metrics.
func startSpring(b *testing.B, name string, keys ...string) program {
	libraries := filepath.SplitList(spring.Boot3.Classpath(b, "../../interop/speed/"+name))
	if !slices.ContainsFunc(keys, func(key string) bool { return strings.HasPrefix(key, "--spring.security.") }) {
		libraries = slices.DeleteFunc(libraries, regexp.MustCompile("spring-security|actuator|micrometer-tracing|opentelemetry").MatchString)
	}
	url, keys := listening(b, keys)
	cmd := exec.CommandContext(b.Context(), spring.Require(b, "java"), slices.Concat([]string{
		"-cp", strings.Join(libraries, string(filepath.ListSeparator)), "app.Main",
		"--spring.cloud.inetutils.ignored-interfaces=.*", "--spring.cloud.compatibility-verifier.enabled=false", "--server.tomcat.max-keep-alive-requests=-1",
	}, keys)...)
	spring.Run(b, cmd, "Started Main in")
	return program{url, cmd.Process.Pid}
}

// warmUp keeps up a load for long enough that the JIT compiler has finished.
func warmUp(b *testing.B, length time.Duration, loads ...[]rig.Caller) {
	for start := time.Now(); time.Since(start) < length; {
		for _, load := range loads {
			rig.Batch(b, load)
		}
	}
}
