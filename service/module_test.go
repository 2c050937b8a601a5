package service_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.opentelemetry.io/otel/trace/noop"

	"github.com/virga/virga/bus"
	"github.com/virga/virga/internal/platform/servers"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/registry"
	"github.com/virga/virga/registry/static"
	"github.com/virga/virga/service"
)

func with(app service.App, modules ...service.Module) service.App {
	app.Modules = modules
	return app
}

// startError returns why app cannot start, or "".
func startError(t *testing.T, app service.App, opts ...service.Option) string {
	svc, err := app.New(t.Context(), append(isolated(t, io.Discard), opts...)...)
	if err != nil {
		return err.Error()
	}
	svc.Close()
	return ""
}

func flags(args ...string) service.Option {
	return service.WithArgs(append(args, "--server.port=0")...)
}

func TestAnErrorThatNamesNoKeyNamesItsModule(t *testing.T) {
	app := with(ledger(text("")), service.Module{Name: "acme", ReadKeys: func(service.Env) ([]string, error) { return nil, errors.New("bad mode") }})
	if got := startError(t, app); !strings.Contains(got, "module acme: bad mode") {
		t.Errorf("got %q", got)
	}
}

func TestAModulesKeysAreCheckedAndNotReportedAsUnread(t *testing.T) {
	app := with(ledger(text("")), service.Module{Name: "acme", ReadKeys: func(env service.Env) ([]string, error) {
		var settings struct{ Size int }
		return []string{"virga.acme.size", "virga.acme.hosts"}, env.Config.Decode("virga.acme", &settings)
	}})
	if got := startError(t, app, flags("--virga.acme.size=big")); !strings.Contains(got, "virga.acme.size") {
		t.Errorf("a bad key at start: %q", got)
	}

	file := filepath.Join(t.TempDir(), "a.properties")
	write := func(size string) {
		if err := os.WriteFile(file, []byte("virga.acme.size="+size+"\nvirga.acme.hosts[0]=a\nvirga.acme.colour=red"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("1")
	svc := launch(t, app, "--spring.config.location="+file, "--virga.config.watch=false")
	svc.awaitLog(t, "msg=listening")
	if log := svc.log.String(); !strings.Contains(log, "key=virga.acme.colour") || strings.Count(log, "key=virga.acme.") != 1 {
		t.Errorf("want only virga.acme.colour reported:\n%s", log)
	}
	write("big")
	svc.expect(t, "POST /actuator/refresh", 422, "a.properties:1: virga.acme.size")
	write("2")
	svc.expect(t, "POST /actuator/refresh", 200, "virga.acme.size")
	svc.awaitLog(t, `next start" key=virga.acme.size`)
}

func TestAKeyThatNeedsAnUnlinkedModuleStopsTheStart(t *testing.T) {
	const (
		collector = "http://127.0.0.1:1"
		key       = "management.otlp.tracing.endpoint"
		variable  = "OTEL_EXPORTER_OTLP_ENDPOINT"
	)
	for cause, opt := range map[string]service.Option{
		key: flags("--" + key + "=" + collector), variable: service.WithEnviron(variable + "=" + collector),
	} {
		got := startError(t, ledger(text("")), opt)
		if !strings.Contains(got, cause) || !strings.Contains(got, `import "github.com/virga/virga/observe/otlp" and add otlp.Module()`) {
			t.Errorf("%s: %q", cause, got)
		}
	}
	for name, off := range map[string]service.Option{
		"key":      flags("--management.tracing.enabled=false"),
		"variable": service.WithEnviron(variable+"="+collector, "OTEL_SDK_DISABLED=true"),
		"provider": service.WithTracerProvider(noop.NewTracerProvider()),
	} {
		if got := startError(t, ledger(text("")), service.WithEnviron(variable+"="+collector), off); got != "" {
			t.Errorf("with export turned off by a %s: %s", name, got)
		}
	}
}

// inMemory is a module with the registry reg.
func inMemory(reg *static.Registry, open *atomic.Int32) service.Module {
	return service.Module{Name: "memory", Registry: func(service.Env) (*service.Registry, error) {
		open.Add(1)
		return &service.Registry{Watcher: reg, Registrar: reg, Close: func() { open.Add(-1) }}, nil
	}}
}

func TestTwoRegistriesOrBusesStopTheStart(t *testing.T) {
	var open atomic.Int32
	app := with(ledger(text("")), inMemory(static.New(), &open))
	got := startError(t, app, flags("--eureka.client.service-url.defaultZone=http://127.0.0.1:1/eureka/"))
	if !strings.Contains(got, "both eureka and memory") || open.Load() != 0 {
		t.Errorf("got %q, with %d drivers left open", got, open.Load())
	}

	type unopened struct{ bus.Transport }
	app = with(app, service.Module{Name: "broker", Bus: func(service.Env) (bus.Transport, error) { return unopened{}, nil }})
	if got := startError(t, app, flags("--virga.bus.url=127.0.0.1:1")); !strings.Contains(got, "virga.bus.url") {
		t.Errorf("two buses: %q", got)
	}
	if got := startError(t, app, flags("--virga.bus.url=127.0.0.1:1", "--spring.cloud.bus.enabled=false")); got != "" {
		t.Errorf("with the bus turned off: %s", got)
	}
}

func TestAModulesRegistryFindsTheConfigServerAndFollowsHealth(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "ledger.yml"), []byte("info.from: server"), 0o600); err != nil {
		t.Fatal(err)
	}
	reg, open := static.New(), new(atomic.Int32)
	listed := func(name string, want registry.Status) {
		testkit.Eventually(t, name+" to be "+want.String(), func() bool {
			all, _, _ := reg.Watch(t.Context(), name, 0)
			return len(all) == 1 && all[0].Status == want && all[0].ID != ""
		})
	}
	config := launch(t, with(servers.Config(), inMemory(reg, open)), "--"+serverkeys.KeyFolder+"="+dir, "--virga.shutdown.linger=0")
	listed("configserver", registry.Up)

	failing := service.Module{Name: "db", Start: func(svc *service.Service) error {
		svc.AddHealthCheck("db", func(context.Context) error { return errors.New("no connection") })
		return nil
	}}
	svc := launch(t, with(ledger(text("")), inMemory(reg, open), failing), "--spring.cloud.config.discovery.enabled=true")
	svc.expect(t, "GET /actuator/info", 200, `"from":"server"`)
	listed("ledger", registry.Down)
	if err := errors.Join(svc.stop(), config.stop()); err != nil || open.Load() != 0 {
		t.Errorf("stopped with %v, and %d drivers left open", err, open.Load())
	}
}

func TestMiddlewareWrapsTheHandlerInOrderAndNotManagement(t *testing.T) {
	tagging := func(tag string) service.Module {
		return service.Module{Name: tag, Start: func(svc *service.Service) error {
			svc.Use(func(next http.Handler) http.Handler {
				return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if r.URL.Path == "/panic" {
						panic("in middleware")
					}
					_, _ = io.WriteString(w, tag)
					next.ServeHTTP(w, r.Clone(r.Context()))
				})
			})
			return nil
		}}
	}
	mux := http.NewServeMux()
	mux.Handle("GET /entries/{id}", text("entry"))
	svc := launch(t, with(ledger(mux), tagging("outer>"), tagging("inner>")))
	svc.expect(t, "GET /entries/7", 200, "outer>inner>entry")
	svc.expect(t, "GET /panic", 500, "")
	svc.expect(t, "GET /actuator/prometheus", 200, `uri="/entries/{id}"`)
	if _, body := send(t, "GET", svc.URL()+"/health", ""); !strings.HasPrefix(body, "{") {
		t.Errorf("health = %s", body)
	}
	defer func() {
		if recover() == nil {
			t.Error("middleware added after Run was silently ignored")
		}
	}()
	svc.Use(func(next http.Handler) http.Handler { return next })
}

func serving(ln net.Listener, server service.Server) service.Module {
	return service.Module{Name: "further", Start: func(svc *service.Service) error {
		svc.AddServer(ln, server)
		return nil
	}}
}

func TestAFurtherServerIsDrainedWithTheService(t *testing.T) {
	for name, finishes := range map[string]bool{"finishes": true, "is cut off": false} {
		t.Run("a request "+name, func(t *testing.T) {
			arrived, draining := make(chan struct{}), make(chan struct{})
			ln, server := testkit.Listen(t), &http.Server{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				close(arrived)
				<-draining
				if !finishes {
					<-r.Context().Done()
				}
			})}
			server.RegisterOnShutdown(func() { close(draining) })
			timeout := map[bool]string{true: "1m", false: "50ms"}[finishes]
			svc := launch(t, with(ledger(text("")), serving(ln, server)), "--spring.lifecycle.timeout-per-shutdown-phase="+timeout)
			answered := make(chan int)
			go func() {
				status, _ := send(t, "GET", "http://"+ln.Addr().String(), "")
				answered <- status
			}()
			<-arrived
			if err, status := svc.stop(), <-answered; (err == nil) != finishes || (status == 200) != finishes {
				t.Errorf("Run = %v, and the request got %d", err, status)
			}
		})
	}
}

func TestAFurtherServerThatFailsStopsTheService(t *testing.T) {
	ln := testkit.Listen(t)
	_ = ln.Close()
	err := with(ledger(text("")), serving(ln, &http.Server{})).Run(t.Context(), isolated(t, io.Discard)...)
	if !errors.Is(err, net.ErrClosed) {
		t.Errorf("Run = %v", err)
	}
}

func TestAFailedStartNamesTheModuleAndReleasesTheOthers(t *testing.T) {
	ln := testkit.Listen(t)
	broken := service.Module{Name: "broken", Start: func(*service.Service) error { return errors.New("no token") }}
	if got := startError(t, with(ledger(text("")), serving(ln, &http.Server{}), broken)); got != "module broken: no token" {
		t.Errorf("got %q", got)
	}
	if err := ln.Close(); !errors.Is(err, net.ErrClosed) {
		t.Error("the further server's listener was left open")
	}
}
