package service_test

import (
	"fmt"
	"io"
	"net/http"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/virga/virga/service"
)

func TestOneKeyLeavesServingAndCallingToNetHTTP(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("there is no fast path")
	}
	for _, fastPath := range []bool{true, false} {
		key := fmt.Sprint("--virga.http.fast-path=", fastPath)
		app := service.App{Name: "stack", Build: func(*service.Service) (http.Handler, error) {
			return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				_, _ = fmt.Fprint(w, strings.Contains(string(debug.Stack()), "/http1."))
			}), nil
		}}
		provider := launch(t, app, key)
		caller := launch(t, app, key, "--provider.ribbon.listOfServers="+provider.Addr())
		resp, err := (&http.Client{Transport: caller.Client()}).Get("http://provider/")
		if err != nil {
			t.Fatal(err)
		}
		// Only virga's transport knows how much of the body came with the headers.
		ownTransport := resp.Body.(interface{ Buffered() int }).Buffered() > 0
		body, _ := io.ReadAll(resp.Body)
		_ = resp.Body.Close()
		ownServer := string(body) == "true"
		if ownServer != fastPath || ownTransport != fastPath {
			t.Errorf("with %s, virga's server ran: %v; its transport ran: %v", key, ownServer, ownTransport)
		}
	}
}
