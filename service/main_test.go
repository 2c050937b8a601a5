package service_test

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/virga/virga/internal/test/testkit"
	"github.com/virga/virga/service"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// An instance is a service that runs until stop is called or the test ends.
type instance struct {
	*service.Service
	stop func() error
	log  *testkit.Log
}

func isolated(t *testing.T, log io.Writer, args ...string) []service.Option {
	return []service.Option{
		service.WithArgs(append([]string{"--server.port=0"}, args...)...),
		service.WithEnviron("VIRGA_HTTP_FASTPATH=" + strconv.FormatBool(testkit.FastPath())),
		service.WithDir(""), service.WithLogOutput(log), service.WithCircuitPrefix(t.TempDir()),
	}
}

func launch(t *testing.T, app service.App, args ...string) instance {
	t.Helper()
	log := &testkit.Log{}
	svc, err := app.New(t.Context(), isolated(t, log, args...)...)
	if err != nil {
		t.Fatal(err)
	}
	handler, err := app.Build(svc)
	if err != nil {
		svc.Close()
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	ended := make(chan error, 1)
	go func() { ended <- svc.Run(ctx, handler) }()
	stop := sync.OnceValue(func() error {
		cancel()
		return <-ended
	})
	t.Cleanup(func() {
		if _ = stop(); t.Failed() {
			t.Logf("log of %s:\n%s", svc.Addr(), log)
		}
	})
	return instance{svc, stop, log}
}

// ledger is an app that serves handler.
func ledger(handler http.Handler) service.App {
	return service.App{
		Name:     "ledger",
		Defaults: map[string]string{"virga.shutdown.linger": "0"},
		Build:    func(*service.Service) (http.Handler, error) { return handler, nil },
	}
}

// send makes one request on a connection of its own. If it gets no answer, the
// status is zero and the body is the error.
func send(t *testing.T, method, url, body string, changes ...func(*http.Request)) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	for _, change := range changes {
		change(req)
	}
	return testkit.Answer((&http.Transport{DisableKeepAlives: true}).RoundTrip(req))
}

// expect sends a request such as "GET /path" and checks its answer.
func (i instance) expect(t *testing.T, request string, wantStatus int, want string, changes ...func(*http.Request)) {
	t.Helper()
	method, path, _ := strings.Cut(request, " ")
	path, body, _ := strings.Cut(path, " ")
	if status, got := send(t, method, "http://"+i.Addr()+path, body, changes...); status != wantStatus || !strings.Contains(got, want) {
		t.Errorf("%s = %d %s, want %d with %q", request, status, got, wantStatus, want)
	}
}

func (i instance) awaitLog(t *testing.T, text string) {
	t.Helper()
	testkit.Eventually(t, "the log to show "+text, func() bool { return strings.Contains(i.log.String(), text) })
}

func header(name, value string) func(*http.Request) {
	return func(r *http.Request) { r.Header.Set(name, value) }
}

func text(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}
